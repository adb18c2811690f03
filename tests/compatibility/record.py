"""Adds newly documented names to interface.txt, and writes a sample of a new ledger format.

Run it as `python -m tests.compatibility.record`. It removes no name and replaces no sample.
"""

import json
import lzma
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from inferslo.ledger.database import FILE_NAME
from inferslo.ledger.schema import VERSION
from tests.compatibility import interface, scene

HERE = Path(__file__).parent
NAMES = HERE / "interface.txt"
QUESTIONS = ("/v1/report", "/v1/report?period=2026-01", "/v1/alerts", "/v1/advice?lifted=true")


def counters(agent):
    return {
        f"{sample.name}{sorted(sample.labels.items())}": sample.value
        for sample in agent.metrics().samples
        if sample.name.endswith("_total")
    }


def write_state(work, target):
    """Keep what this release answers after a restart, which is all that the state holds."""
    agent = scene.mid_incident(work)
    agent.close()
    (work / "requests.log.1").unlink()
    target.mkdir()
    with closing(sqlite3.connect(work / "state" / FILE_NAME)) as db:
        db.execute("VACUUM")
    (target / f"{FILE_NAME}.xz").write_bytes(lzma.compress((work / "state" / FILE_NAME).read_bytes()))
    shutil.copy(agent.log, target / "requests.jsonl")
    shutil.copy(work / "inferslo.yaml", target)
    agent.restart()
    stored = {name: value for name, value in counters(agent).items() if "process" not in name}
    answers = {path: agent.get(path).json() for path in QUESTIONS}
    known = {"now": agent.now, "answers": answers, "counters": stored}
    (target / "known.json.xz").write_bytes(lzma.compress(json.dumps(known).encode()))
    agent.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        before = set(NAMES.read_text().splitlines()) if NAMES.exists() else set()
        with closing(scene.mid_incident(Path(first))) as running:
            added = interface.documented(interface.names(running), interface.manual()) - before
        NAMES.write_text("".join(f"{name}\n" for name in sorted(before | added)))
        print(f"Added {len(added)} names.")
        if not (folder := HERE / f"format-{VERSION}").exists():
            write_state(Path(second), folder)
            print(f"Wrote {folder.name}.")
