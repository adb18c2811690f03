"""Random writes, rotations and restarts, against a plain list of what was written.

Set INFERSLO_TAIL_SEEDS=5000 for a long run.
"""

import os
import random
from collections import Counter

import pytest

from inferslo.collector.tail import files, follower
from tests.collector.tail.harness import COMPRESSORS, Reader, beside, text

SEEDS = int(os.environ.get("INFERSLO_TAIL_SEEDS", 25))


class Log:
    """A writer and its rotation. Each action is a generator, so the reader can run between its steps."""

    def __init__(self, path, rng):
        self.path, self.rng = path, rng
        self.written = []
        self.at_risk = set()
        """Lines that reached no file which stays readable. They may count once or not at all."""
        self.banner = [f"banner {n} that every file starts with" for n in range(rng.choice([0, 0, 3]))]
        self.mode = rng.choice(["ab", "ab", "wb"])
        self.dated = rng.random() < 0.3
        self.generations = []
        self.writer = None
        self.reopen()

    def reopen(self):
        self.close()
        self.writer = self.path.open(self.mode, buffering=0)
        self.begin()

    def close(self):
        if self.writer:
            self.writer.close()

    def begin(self):
        if self.banner:
            # Long enough that the banner is under half of the file, which is what tells a short copy.
            self.writer.write(text(self.banner + self.fresh(8)))

    def fresh(self, count):
        start = len(self.written)
        self.written += [
            f"{start + n} {self.path.name} {'x' * self.rng.randrange(20, 60)}" for n in range(count)
        ]
        return self.written[start:]

    def write(self):
        data = text(self.fresh(self.rng.choice([1, 1, 3, 20, 150])))
        cut = self.rng.choice([0, self.rng.randrange(len(data))])
        self.writer.write(data[:cut])
        yield
        self.writer.write(data[cut:])

    def write_at_risk(self):
        lines = self.fresh(self.rng.choice([0, 0, 1, 5]))
        self.at_risk.update(lines)
        self.writer.write(text(lines))

    def make_room(self):
        if self.dated:
            return self.path.with_stem(f"{self.path.stem}-2026-03-01T{len(self.generations):06}")
        for index, old in enumerate(self.generations):
            suffix = old.suffix if old.suffix in COMPRESSORS else ""
            self.generations[index] = old.rename(
                beside(self.path, f".{len(self.generations) - index + 1}{suffix}")
            )
            yield
        return beside(self.path, ".1")

    def write_slowly(self, target, data):
        with target.open("wb", buffering=0) as file:
            cut = self.rng.randrange(len(data) + 1)
            for part in (data[:cut], data[cut:]):
                yield
                file.write(part)
        yield

    def rename(self):
        self.generations.append(self.path.rename((yield from self.make_room())))
        yield
        if self.rng.random() < 0.5:
            self.path.touch()
        yield from self.write()
        yield
        if self.rng.random() < 0.3:
            yield from self.compress(-1)
            self.write_at_risk()
            yield
        self.reopen()

    def copytruncate(self):
        target = yield from self.make_room()
        yield from self.write_slowly(target, self.path.read_bytes())
        self.generations.append(target)
        self.write_at_risk()
        yield
        os.truncate(self.path, 0)
        yield
        self.begin()

    def compress(self, index=None):
        if self.generations:
            index = index or self.rng.randrange(len(self.generations))
            if (plain := self.generations[index]).suffix not in COMPRESSORS:
                suffix = self.rng.choice(list(COMPRESSORS))
                self.generations[index] = beside(plain, suffix)
                yield from self.write_slowly(beside(plain, suffix), COMPRESSORS[suffix](plain.read_bytes()))
                plain.unlink()

    def rewrite(self):
        scratch = beside(self.path, ".tmp")
        yield from self.write_slowly(scratch, self.path.read_bytes() + text(self.fresh(2)))
        scratch.replace(self.path)
        self.close()
        self.writer = self.path.open("ab" if self.mode == "ab" else "r+b", buffering=0)
        self.writer.seek(0, os.SEEK_END)

    def steps(self):
        actions = [self.write] * 4 + [self.rename, self.copytruncate, self.compress, self.rewrite]
        for _ in range(25):
            yield from self.rng.choice(actions)()
            yield


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_line_counts_once(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(follower, "BLOCK", rng.choice([300, 5000, 1 << 20]))
    monkeypatch.setattr(files, "MAX_OPEN", rng.choice([4, 128, 128]))
    patterns = rng.choice([["app.log", "web.log"], ["*.log"], ["*"], ["app.log*", "*.log", "web*"]])
    reader = Reader(*(tmp_path / pattern for pattern in patterns))
    reader.read()
    logs = [Log(tmp_path / name, rng) for name in ("app.log", "web.log")]
    running = [log.steps() for log in logs]
    attention = rng.choice([0.1, 0.5, 1])
    while running:
        if next(steps := rng.choice(running), "done") == "done":
            running.remove(steps)
        if not reader.follower:
            if rng.random() < 0.1:
                reader.start()
        elif rng.random() < 0.05:
            reader.follower.poll(reader.now)  # Killed before this was stored.
            rng.choice([reader.start, reader.stop])()
        elif rng.random() < attention:
            reader.now += 0.25
            rng.choice([reader.poll, reader.read])()
    if not reader.follower:
        reader.start()
    reader.settle()
    reader.start()
    assert reader.settle() == []
    reader.stop()

    counted = Counter(line for line in reader.lines if not line.startswith("banner"))
    written, at_risk = set(), set()
    for log in logs:
        log.close()
        written.update(log.written)
        at_risk.update(log.at_risk)
    halves = {line for line in counted.keys() - written if any(whole.startswith(line) for whole in at_risk)}
    assert [line for line in counted.keys() - halves if counted[line] > 1 or line not in written] == []
    assert sorted(written - at_risk - counted.keys()) == []
