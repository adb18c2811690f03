"""The real command under a memory cap, and the inputs that put it to the test."""

import os
import re
import resource
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.agent import INFERSLO, running_agent

SOAK = os.environ.get("INFERSLO_SOAK") == "1"
MIB = 2**20
LINE_SIZE, BODY_SIZE = 16 * MIB, 32 * MIB
MAX_RESIDENT = 320 * MIB
"""The chart's limit, less 64 MiB for the GPU's process and a margin."""

_CAP = 512 * MIB
"""Of address space that can be written, which takes in stacks and buffers that are never touched."""
# A child's peak starts at its parent's size, so a small parent stands between it and pytest.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr, end="")
sys.exit(code)
"""

GOOD = b'{"model":"good","status":"ok","latency_ms":5}\n'
HEAD = b'{"model":"odd","status":"ok",'


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))


@dataclass
class Ended:
    code: int
    out: str
    err: str


def capped(*arguments):
    """Run a command to its end, and check that it stayed small."""
    words = [sys.executable, "-S", "-c", _MEASURE, *INFERSLO, *map(str, arguments)]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, preexec_fn=_cap)
    err, _, peak = done.stderr.rpartition("\n")
    assert "Traceback" not in err, err
    _check_peak(int(peak))
    return Ended(done.returncode, done.stdout, err)


@contextmanager
def capped_agent(folder, config, **options):
    """Run an agent, and check afterwards that it stayed small and met no error of its own."""
    (folder / "inferslo.yaml").write_text(config or "service: inference")
    with running_agent(folder, "-c", folder / "inferslo.yaml", preexec_fn=_cap, **options) as agent:
        yield agent
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        _check_peak(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024)
    assert "Traceback" not in (folder / "agent.log").read_text()


def _check_peak(peak):
    print(f"peak {peak // MIB} MiB")
    assert peak < MAX_RESIDENT


def counts(scraped, name, label):
    found = Counter()
    for sample in scraped.find(f"inferslo_{name}_total"):
        found[sample.labels.get(label)] += int(sample.value)
    return dict(+found)


def filled(start, unit, end, size=LINE_SIZE):
    """Return a line of exactly this size, not counting its line feed."""
    times, spare = divmod(size - len(start) - len(end), len(unit))
    return start + unit * times + b" " * spare + end + b"\n"


def nested(depth):
    return HEAD + b'"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}\n"
