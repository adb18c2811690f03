"""Random writes, rotations and restarts, against a plain list of what was written.

Set INFERSLO_TAIL_SEEDS=5000 for a long run.
"""

import os
import random
from collections import Counter

import pytest

from inferslo.collector.tail import files, follower
from tests.collector.tail.harness import Reader
from tests.support.rotation import Log

SEEDS = int(os.environ.get("INFERSLO_TAIL_SEEDS", 25))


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
