"""The agent tails a log in each format, beside mtail on the plain line, both without start-up.

FORMATS="cri tgi" runs only those.
"""

import json
import os
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from uuid import UUID

from benchmarks.harness import MIB, measure_agent, measure_mtail, print_header, print_row, write_plain_log
from benchmarks.whole import measure_whole_agent
from tests.support.server_logs import NOON, SAMPLES, cri, docker, lines, litellm_payload, prefixed

LINES = 200_000
TEXT_TARGET = 3
_TARGETS = {
    **dict.fromkeys(("json-1%-bad", "json-other-names", "cri", "nginx", "litellm-9kB"), 4),
    # Servers' JSON, and a log with 17 lines for each request.
    **dict.fromkeys(("envoy-json", "envoy-ai-gateway", "litellm", "tgi-json", "llama-server"), 1.2),
    **dict.fromkeys(("sglang", "sglang-export"), 1.2),
}
"""In times mtail. Every other format has TEXT_TARGET."""
_ALIASES = {"ts": "timestamp", "route": "path", "latency_ms": "duration_ms", "status": "outcome"}
_PATTERN = (
    r"^(?P<ts>\S+) (?P<request_id>\S+) (?P<route>\S+) (?P<model>\S+) (?P<input_tokens>\d+) "
    r"(?P<output_tokens>\d+) (?P<queue_wait_ms>\S+) (?P<ttft_ms>\S+) "
    r"(?P<latency_ms>\S+) (?P<status>\w+)$"
)
# A real payload also describes the model's prices and limits, which makes it about 9 kB.
_FULL_PAYLOAD = litellm_payload(model_map_information={f"input_cost_per_token_{n}": None for n in range(235)})
_SAME_PATTERN_AS_ANOTHER = ("istio", "torchserve-file", "kserve", "vllm")
_END = str(NOON + 2.5)
_TYPICAL_LINE = {"sglang-export": 0, "litellm": 0, "envoy-json": 0, "envoy-ai-gateway": 0, "ollama": 2}
_TYPICAL_LINE |= {"sglang": 4, "sglang-text": 4}


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[], Iterator[tuple[bytes, int]]]
    """Yields pieces of the log, each with the number of requests in it."""
    whole: bool = False
    """Whether every part of the agent is switched on."""
    source: str = ""


def run(folder: Path) -> bool:
    plain, data = folder / "requests.jsonl", folder / "data.log"
    write_plain_log(plain, LINES)
    mtail = LINES / median(measure_mtail(folder, plain, LINES).working_seconds for _ in range(3))
    print_header("Format", "Bytes a line", "Lines per CPU second", "Peak MiB", "Times mtail", "Target")
    print_row("mtail, the plain line", plain.stat().st_size // LINES, f"{mtail:,.0f}", "", "", "")
    only, met = os.environ.get("FORMATS", "").split(), True
    for number, case in enumerate(_cases(plain)):
        if only and case.name not in only:
            continue
        count = requests = 0
        with data.open("wb") as log:
            for piece, held in case.write():
                log.write(piece)
                count, requests = count + piece.count(b"\n"), requests + held
        if case.whole:
            cost = measure_whole_agent(folder, data, requests, diagnose=False)
        else:
            config = f"sources: [{{path: tailed.log{case.source}}}]"
            cost = measure_agent(folder / f"agent{number}", data, requests, config)
        speed, peer, size = count / cost.working_seconds, mtail, f"{data.stat().st_size // count:,}"
        if case.name == "litellm-9kB":  # Beside mtail on the same bytes, which it only fails to match.
            peer = count / measure_mtail(folder, data, count, "llm_bad_lines_total").working_seconds
            print_row("mtail, the 9 kB lines", size, f"{peer:,.0f}", "", "", "")
        target = _TARGETS.get(case.name, TEXT_TARGET)
        met &= (fast_enough := speed >= target * peer)
        figures = f"{speed:,.0f}", f"{cost.peak_bytes / MIB:.0f}", f"{speed / peer:.2f}"
        print_row(f"`{case.name}`", size, *figures, target if fast_enough else f"{target}, missed")
    return met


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
    yield Case("json-1%-bad", blocks(_with_bad_lines), whole=True)
    yield Case("json-other-names", blocks(records(_aliased)), whole=True)
    yield Case("logfmt", blocks(records(lambda record: " ".join(f"{k}={v}" for k, v in record.items()))))
    yield Case("csv", blocks(values(","), header.encode()))
    yield Case("pattern", blocks(values(" ")), source=f", pattern: '{_PATTERN}'")
    yield Case("cri", blocks(cri), whole=True)
    yield Case("docker", blocks(docker))
    yield Case("compose", blocks(lambda text: prefixed("llm-1  | ", text)))
    for name in SAMPLES:
        if name not in _SAME_PATTERN_AS_ANOTHER:
            yield Case(name, lambda name=name: _server(name))
    yield Case("litellm-9kB", lambda: _server("litellm", json.dumps(_FULL_PAYLOAD), LINES // 6))


def _aliased(record: dict) -> dict:
    usage = {"prompt_tokens": record.pop("input_tokens"), "completion_tokens": record.pop("output_tokens")}
    return {**{_ALIASES.get(key, key): value for key, value in record.items()}, "usage": usage}


def _with_bad_lines(text: str) -> bytes:
    rows = text.splitlines()
    return lines(
        *(f"{row[:100]}\n{row}" if index % 100 == 50 else row for index, row in enumerate(rows))
    ).encode()


def _varied(line: str, chance: random.Random) -> str:
    """Vary what real traffic does. Lines of few shapes are read faster, so copies would flatter the agent."""
    uuid = UUID(int=chance.getrandbits(128))
    changes = {
        "10.0.0.1": f"10.0.{chance.randrange(256)}.{chance.randrange(256)}",
        "/v1/chat/completions": chance.choice(("/v1/chat/completions", "/v1/completions")),
        "OpenAI/Python": chance.choice(("OpenAI/Python 1.99.1", "OpenAI/JS 5.12.0", "curl/8.5.0")),
        " 900 ": f" {int(chance.lognormvariate(8, 1))} ",
        "ab" * 16: uuid.hex,
        '"r1"': f'"{uuid}"',
        " r1 ": f" {uuid} ",
        "Root=1-0": f"Root=1-{uuid.hex[:8]}-{uuid.hex[8:]}",
        "trace=1,span=2": f"trace={uuid.hex},span={uuid.hex[:16]}",
        '"15ms"': f'"{round(chance.uniform(1, 20), 6)}ms"',
        '"200µs"': f'"{round(chance.uniform(50, 400), 3)}µs"',
        '"40ms"': f'"{round(chance.uniform(20, 60), 6)}ms"',
    }
    for old, new in changes.items():
        line = line.replace(old, new)
    return line


def _server(name: str, line: str = "", count: int = LINES) -> Iterator[tuple[bytes, int]]:
    """Yield the sample, failures and all, after every thousand successes with new times and durations."""
    sample, chance = SAMPLES[name], random.Random(1)
    whole = sample.text.encode(), len(sample.outcomes.split())
    if name == "llama-server":
        yield from [whole] * (count // sample.text.count("\n"))
        return
    line = line or sample.text.splitlines()[_TYPICAL_LINE.get(name, 1)]
    varied = [_varied(line, chance) for _ in range(1000)]
    for block in range(count // 1000):
        rows = []
        for index, template in enumerate(varied):
            second, took = (block * 1000 + index) // 20, chance.uniform(1, 9)
            if not index % 20:
                clock = datetime.fromtimestamp(NOON + second, UTC).strftime("%H:%M:%S")
            row = template.replace(_END, f"{NOON + second + took:.6f}")
            row = row.replace(f"{NOON}.", f"{NOON + second}.").replace("2.0152", f"{took:.9f}")
            for old in ("12:00:00", "12:00:02", "13:00:02"):
                row = row.replace(old, clock)
            row = row.replace(" 2.500", f" {took:.3f}").replace(" 2.5s", f" {took:.9f}s")
            rows.append(row.replace("2500", f"{took * 1000:.0f}"))
        yield lines(*rows).encode(), len(rows)
        # A cancel that repeats an id is the same request.
        yield re.sub(rb"\ba[67]\b", rb"\g<0>-%d" % block, whole[0]), whole[1]
