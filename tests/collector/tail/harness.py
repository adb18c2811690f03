"""Drives a Follower as the agent does, with a decoder that hands back the lines themselves."""

import gzip
import os
import shutil

import zstandard

from inferslo.collector.contract import Decoded, Snapshot
from inferslo.collector.tail import Follower
from inferslo.config.sources import Source

COMPRESSORS = {".gz": gzip.compress, ".zst": zstandard.compress}


class LineDecoder:
    def __init__(self, reading, state):
        self.waiting = b""

    def feed(self, data):
        *whole, self.waiting = (self.waiting + data).split(b"\n")
        return Decoded(batches=[whole])

    def finish(self):
        return self.feed(b"\n") if self.waiting else Decoded()

    def tick(self, now):
        return Decoded()

    def hand_over(self):
        return b""

    def snapshot(self):
        return Snapshot(len(self.waiting), b"")


def lines_in(deliveries):
    return [line.decode() for delivery in deliveries for batch in delivery.decoded.batches for line in batch]


class Reader:
    """Keeps the lines and the checkpoint together, as the ledger does."""

    def __init__(self, *patterns):
        self.lines = []
        self.stored = self.follower = None
        self.now = 1000.0
        self.start(*patterns)

    def start(self, *patterns):
        """Start from the stored checkpoint, as after kill -9."""
        self.stop()
        self.patterns = patterns or self.patterns
        self.follower = Follower([Source(path=str(path)) for path in self.patterns], LineDecoder, self.stored)

    def stop(self):
        if self.follower:
            self.follower.close()
        self.follower = None

    def poll(self):
        lines = lines_in(self.follower.poll(self.now))
        self.lines += lines
        self.stored = self.follower.checkpoint() or self.stored
        return lines

    def read(self, after=0.25):
        """Step the clock, poll until nothing is left, and return the new lines."""
        self.now += after
        lines = self.poll()
        for _ in range(10_000):
            if not self.follower.behind:
                return lines
            lines += self.poll()
        raise AssertionError("the follower never catches up")

    def settle(self):
        """Read on until every timeout has passed."""
        return [line for wait in (0.25, 10, 100, 1000, 10, 10) for line in self.read(wait)]


def numbered(label, count):
    return [f"{label} line {number:06} of a log" for number in range(count)]


def text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def append(path, lines):
    with path.open("ab") as file:
        file.write(lines if isinstance(lines, bytes) else text(lines))
    return lines


def beside(path, suffix):
    return path.with_name(path.name + suffix)


def copytruncate(path, suffix=".1"):
    shutil.copyfile(path, beside(path, suffix))
    os.truncate(path, 0)


def compress(path, suffix=".gz"):
    beside(path, suffix).write_bytes(COMPRESSORS[suffix](path.read_bytes()))
    path.unlink()
