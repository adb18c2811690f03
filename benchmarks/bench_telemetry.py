"""What telemetry costs an idle agent, beside one with telemetry off, and how much room its samples take."""

import random
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.harness import cpu_seconds, peak_bytes
from benchmarks.machine import GPUS, SCRAPE_SECONDS, check_sources, wait_for_sources, watched_machine
from inferslo.collector.telemetry.cgroup import Cgroup
from inferslo.collector.telemetry.gpu import MIB, Gpu
from inferslo.collector.telemetry.host import Host
from inferslo.ledger import database
from inferslo.ledger.sample_cells import Minutes, Summary
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME, DAYS
from inferslo.units import MINUTE
from tests.support.agent import running_agent

SECONDS = 60
TARGET = 0.01

_STEADY = {"up": 1, "lost": 0, "memory_total": 81_559 * MIB, "power_limit": 700, "memory_clock": 2.619e9}
_STEADY |= dict.fromkeys(("ecc_corrected", "ecc_uncorrected", "rows_corrected", "rows_uncorrected"), 0)
_STEADY |= {"remap_pending": 0, "remap_failed": 0, "throttle_mask": 0}
_VARYING = {"utilization": 0.8, "memory_busy": 0.4, "memory_used": 75_000 * MIB, "temperature": 60}
_VARYING |= {"power": 500, "energy": 5_000, "sm_clock": 1.8e9}


def run(folder: Path) -> bool:
    off, on = _idle_shares(folder)
    print(f"Telemetry takes {on - off:.2%} of a core, the NVML process included. The target is {TARGET:.0%}.")
    _month_of_samples(folder / "month")
    return on - off < TARGET


def _idle_shares(folder: Path) -> list[float]:
    """Run both agents at once, each scraped as Prometheus would."""
    with watched_machine(folder) as machine, ExitStack() as stack:
        configs = {"telemetry off": "telemetry: {gpu: off, host: off}", machine.description: machine.config}
        agents = []
        for number, config in enumerate(configs.values()):
            (home := folder / f"agent{number}").mkdir()
            (home / "c.yaml").write_text(config)
            arguments = (home, home / "requests.log", "--config", home / "c.yaml")
            agents.append(stack.enter_context(running_agent(*arguments, env=machine.environment)))
        agents[0].metrics()
        wait_for_sources(agents[1])
        before, started = [cpu_seconds(agent.process.pid) for agent in agents], time.monotonic()
        for _ in range(SECONDS // SCRAPE_SECONDS):
            time.sleep(SCRAPE_SECONDS)
            scraped = [agent.metrics() for agent in agents]
        check_sources(scraped[1])
        shares = []
        for name, agent, used in zip(configs, agents, before, strict=True):
            shares.append((cpu_seconds(agent.process.pid) - used) / (time.monotonic() - started))
            print(f"{name:<44}{shares[-1]:>7.2%} of a core{peak_bytes(agent.process.pid) / MIB:>6.0f} MiB")
        return shares


def _month_of_samples(folder: Path) -> None:
    """Every figure that can vary is noise, which packs worse than real readings do."""
    chance = random.Random(1)
    gpus = [Gpu(f"GPU-{n}", str(n), "H100", "580", _STEADY | _VARYING) for n in range(GPUS)]
    steady = {(s.name, s.labels) for gpu in gpus for s in Gpu(gpu.uuid, figures=_STEADY).samples(0)}
    samples = [*(s for gpu in gpus for s in gpu.samples(0)), *Host(10).read(0), *Cgroup(10).read(0)]

    def summary(value: float, *, varies: bool) -> Summary:
        mean, most, last = (value * chance.uniform(0.8, 1.2) if varies else value for _ in range(3))
        return Summary(6, 6 * mean, most, last)

    hour = [
        {
            (s.name, s.labels): summary(s.value, varies=(s.name, s.labels) not in steady and s.value != 1)
            for s in samples
        }
        for _ in range(60)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with closing(database.for_writing(folder)) as db:
        ledger, first = Ledger(db), 20_000 * DAYS
        for start in range(first, first + 30 * DAYS, 60):
            chance.shuffle(hour)
            minutes: Minutes = dict(enumerate(hour, start))
            with ledger.transaction():
                ledger.samples.add(minutes)
                ledger.samples.expire((start + 60) * MINUTE)
        started = time.process_time()
        series = len(ledger.samples.over(ALL_TIME))
        took = time.process_time() - started
        print(
            f"30 days of {series} series take {ledger.size_bytes() / 1e6:.0f} MB, and {took:.2f} s to sum up."
        )
