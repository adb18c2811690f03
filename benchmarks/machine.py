"""A machine with every kind of telemetry to read: GPUs, the host, the serving process and its page."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.agent import RunningAgent, Scraped
from tests.support.machine import FakeDriver, http_reply, raw_server
from tests.support.processes import eventually

GPUS = 8
SCRAPE_SECONDS = 15

_VLLM = Path(__file__).parents[1] / "tests/collector/telemetry/server_pages/vllm.txt"
_BUCKET = (
    'vllm:histogram_{}_seconds_bucket{{engine="0",le="{}",model_name="meta-llama/Llama-3.1-8B"}} 1234.0\n'
)


@dataclass(frozen=True)
class Machine:
    description: str
    config: str
    environment: dict[str, str]


@contextmanager
def watched_machine(folder: Path) -> Iterator[Machine]:
    driver = FakeDriver(folder / "driver", count=GPUS)
    page = _VLLM.read_text() + "".join(_BUCKET.format(n // 25, n % 25) for n in range(5_000))
    (pid_file := folder / "pid").write_text(str(os.getpid()))
    with raw_server(http_reply(page)) as server:
        yield Machine(
            f"{GPUS} fake GPUs, host, a {len(page) // 1000} kB vLLM page",
            f"servers: [{{url: '{server.url}', hung_after: off}}]\n"
            f"telemetry: {{host: {{pid_file: '{pid_file}'}}}}\n",
            os.environ | driver.environment,
        )


def wait_for_sources(agent: RunningAgent) -> None:
    eventually(lambda: agent.metrics().sum("inferslo_telemetry_up") == 5, "all five sources")


def check_sources(metrics: Scraped) -> None:
    if metrics.sum("inferslo_gpu_up") != GPUS or metrics.sum("inferslo_telemetry_errors_total"):
        raise SystemExit("a source failed, so the figures would be too good")
