"""Where the agent's time goes while it reads: a sampling profile, in this process."""

import signal
import time
from collections import Counter
from pathlib import Path
from types import FrameType

from tests.support.agent import SteppedAgent

_PARTS = {
    "reading and decoding": ("inferslo/collector/",),
    "judging": ("inferslo/slo/judge.py",),
    "pricing and costs": ("inferslo/pricing/", "inferslo/ledger/costs", "inferslo/ledger/spend.py"),
    "counters and histograms": ("inferslo/exporters/metrics/",),
    "diagnosis": ("inferslo/agent/advising/",),
    "choosing traces": ("inferslo/exporters/traces/",),
    "ledger": ("inferslo/ledger/",),
}
"""Time goes to the first part that has a file anywhere on the stack."""
_REST = "alert windows and the rest"
_EVERY_SECONDS = 0.001


def reading_shares(folder: Path, data: Path, config: str) -> dict[str, float]:
    """Return each part's share of the CPU time that reading `data` takes. No thread runs, so no export."""
    folder.mkdir()
    agent = SteppedAgent(folder, config, now=time.time())
    agent.log.hardlink_to(data)
    seconds: Counter[str] = Counter()
    sampled_at = time.process_time()

    def sample(_: int, frame: FrameType | None) -> None:
        # Signals that come during one long call into C are heard as one, so each is weighed by its time.
        nonlocal sampled_at
        seconds[_part_of(frame)] += time.process_time() - sampled_at
        sampled_at = time.process_time()

    before = signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, _EVERY_SECONDS, _EVERY_SECONDS)
    try:
        agent.step()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
        agent.close()
    return {part: took / seconds.total() for part, took in seconds.most_common()}


def _part_of(frame: FrameType | None) -> str:
    files = ""
    while frame is not None:
        files, frame = files + frame.f_code.co_filename, frame.f_back
    return next((part for part, paths in _PARTS.items() if any(path in files for path in paths)), _REST)
