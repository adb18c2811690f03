"""A log that is written in pieces and rotated in every usual way, at random."""

import itertools
import os

from tests.collector.tail.harness import COMPRESSORS, beside, text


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
        self.stamps = itertools.count()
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
            return self.path.with_stem(f"{self.path.stem}-2026-03-01T{next(self.stamps):06}")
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

    def choose(self):
        return self.rng.choice(
            [self.write] * 4 + [self.rename, self.copytruncate, self.compress, self.rewrite]
        )

    def steps(self):
        for _ in range(25):
            yield from self.choose()()
            yield
