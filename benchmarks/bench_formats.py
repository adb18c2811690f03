"""The whole agent tails a log in each format, beside mtail on the plain line.

FORMATS="cri tgi" runs only those.
"""

import json
import os
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.harness import measure_agent, measure_mtail, write_plain_log
from benchmarks.whole import measure_whole_agent
from tests.support.server_logs import NOON, SAMPLES, cri, docker, lines, litellm_payload, prefixed

LINES = 500_000
WHOLE_TARGET = 3
"""For the cases that run with everything switched on."""
_ALIASES = {"ts": "timestamp", "route": "path", "latency_ms": "duration_ms", "status": "outcome"}
_PATTERN = (
    r"^(?P<ts>\S+) (?P<request_id>\S+) (?P<route>\S+) (?P<model>\S+) (?P<input_tokens>\d+) "
    r"(?P<output_tokens>\d+) (?P<queue_wait_ms>\S+) (?P<ttft_ms>\S+) "
    r"(?P<latency_ms>\S+) (?P<status>\w+)$"
)
# A real payload also describes the model's prices and limits, which makes it about 9 kB.
_FULL_PAYLOAD = litellm_payload(model_map_information={f"input_cost_per_token_{n}": None for n in range(235)})
_TYPICAL_LINE = {"sglang-export": 0, "litellm": 0, "envoy-json": 0, "envoy-ai-gateway": 0, "ollama": 2}
_TYPICAL_LINE |= {"sglang": 4, "sglang-text": 4, "vllm": 2}


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[], Iterator[tuple[bytes, int]]]
    """Yields pieces of the log, each with the number of requests in it."""
    whole: bool = False
    source: str = ""


def run(folder: Path) -> bool:
    plain, data = folder / "requests.jsonl", folder / "data.log"
    write_plain_log(plain, 2 * LINES)
    mtail = measure_mtail(folder, plain, 2 * LINES)
    print(f"{'':<22}{'lines/CPU s':>12}{'requests':>10}{'bytes/line':>12}{'MiB':>6}{'x mtail':>9}")
    print(f"{'mtail, plain line':<22}{mtail.per_cpu_second:>12,.0f}", flush=True)
    only, missed = os.environ.get("FORMATS", "").split(), []
    for number, case in enumerate(_cases(plain)):
        if only and case.name not in only:
            continue
        count = requests = 0
        with data.open("wb") as log:
            for piece, held in case.write():
                log.write(piece)
                count, requests = count + piece.count(b"\n"), requests + held
        if case.whole:
            cost = measure_whole_agent(folder, data, requests)
        else:
            config = f"sources: [{{path: tailed.log{case.source}}}]"
            cost = measure_agent(folder / f"agent{number}", data, requests, config)
        speed = replace(cost, requests=count).per_cpu_second
        print(
            f"{case.name + ' *' * case.whole:<22}{speed:>12,.0f}{cost.per_cpu_second:>10,.0f}"
            f"{data.stat().st_size // count:>12,}"
            f"{cost.peak_bytes / 2**20:>6.0f}{speed / mtail.per_cpu_second:>9.1f}",
            flush=True,
        )
        if speed < (WHOLE_TARGET if case.whole else 1) * mtail.per_cpu_second:
            missed.append(case.name)
        if case.name == "litellm-9kB":
            peer = measure_mtail(folder, data, count, "llm_bad_lines_total")
            print(
                f"{'mtail, the 9 kB lines':<22}{peer.per_cpu_second:>12,.0f}  (it only fails to match them)"
            )
    print(f"The target is 1x, and {WHOLE_TARGET}x for those marked *, which have everything switched on.")
    print(f"Missed by: {', '.join(missed) or 'none'}.")
    return not missed


def _cases(plain: Path) -> Iterator[Case]:
    def blocks(
        change: Callable[[str], bytes], head: bytes = b""
    ) -> Callable[[], Iterator[tuple[bytes, int]]]:
        def write() -> Iterator[tuple[bytes, int]]:
            yield head, 0
            with plain.open() as log:
                while rows := log.readlines(2**20):
                    yield change("".join(rows)), len(rows)

        return write

    def records(spell: Callable[[dict], object]) -> Callable[[str], bytes]:
        return lambda text: lines(*(spell(json.loads(row)) for row in text.splitlines())).encode()

    def values(separator: str) -> Callable[[str], bytes]:
        return records(lambda record: separator.join(map(str, record.values())))

    with plain.open() as log:
        header = ",".join(json.loads(log.readline())) + "\n"
    yield Case("json", blocks(str.encode), whole=True)
    yield Case("1%-bad-lines", blocks(_with_bad_lines), whole=True)
    yield Case("aliased-names", blocks(records(_aliased)), whole=True)
    yield Case("logfmt", blocks(records(lambda record: " ".join(f"{k}={v}" for k, v in record.items()))))
    yield Case("csv", blocks(values(","), header.encode()))
    yield Case("regex", blocks(values(" ")), source=f", pattern: '{_PATTERN}'")
    yield Case("cri", blocks(cri), whole=True)
    yield Case("docker", blocks(docker))
    yield Case("compose", blocks(lambda text: prefixed("llm-1  | ", text)))
    for name in SAMPLES:
        if name not in ("istio", "torchserve-file"):
            yield Case(name, lambda name=name: _server(name))
    yield Case("litellm-9kB", lambda: _server("litellm", json.dumps(_FULL_PAYLOAD), LINES // 8))


def _aliased(record: dict) -> dict:
    usage = {"prompt_tokens": record.pop("input_tokens"), "completion_tokens": record.pop("output_tokens")}
    return {**{_ALIASES.get(key, key): value for key, value in record.items()}, "usage": usage}


def _with_bad_lines(text: str) -> bytes:
    rows = text.splitlines()
    return lines(
        *(f"{row[:100]}\n{row}" if index % 100 == 50 else row for index, row in enumerate(rows))
    ).encode()


def _server(name: str, line: str = "", count: int = LINES) -> Iterator[tuple[bytes, int]]:
    """Yield the sample, failures and all, after every thousand successes with new times and durations."""
    sample, chance = SAMPLES[name], random.Random(1)
    whole = sample.text.encode(), len(sample.outcomes.split())
    if name == "llama-server":
        yield from [whole] * (count // sample.text.count("\n"))
        return
    line = line or sample.text.splitlines()[_TYPICAL_LINE.get(name, 1)]
    for block in range(count // 1000):
        rows = []
        for index in range(1000):
            second, took = (block * 1000 + index) // 20, chance.uniform(1, 9)
            clock = datetime.fromtimestamp(NOON + second, UTC).strftime("%H:%M:%S")
            row = line.replace(str(NOON + 2.5), f"{NOON + second + took:.6f}")
            row = row.replace(f"{NOON}.", f"{NOON + second}.").replace("2.0152", f"{took:.9f}")
            for old in ("12:00:00", "12:00:02", "13:00:02"):
                row = row.replace(old, clock)
            row = row.replace(" 2.500", f" {took:.3f}").replace(" 2.5s", f" {took:.9f}s")
            rows.append(row.replace("2500", f"{took * 1000:.0f}"))
        yield lines(*rows).encode(), len(rows)
        # A cancel that repeats an id is the same request.
        yield re.sub(rb"\ba[67]\b", rb"\g<0>-%d" % block, whole[0]), whole[1]
