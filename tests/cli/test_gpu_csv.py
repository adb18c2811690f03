"""Saved nvidia-smi output in `report` and `backtest`. gpu/h100.csv is a recording of a real H100: idle,
with 92% preallocated, under load, nearly full, and freed."""

import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from inferslo.records import Sample
from inferslo.units import MINUTE, rfc3339
from tests.support.traffic import NOON

H100 = Path(__file__).with_name("gpu") / "h100.csv"
HEADER = "timestamp, index, memory.used [MiB], memory.total [MiB], ecc.errors.uncorrected.volatile.total\n"


def row(minute, used=920, ecc=0, index=0):
    when = datetime.fromtimestamp(NOON + minute * MINUTE, UTC)
    return f"{when:%Y/%m/%d %H:%M:%S}.000, {index}, {used} MiB, 1000 MiB, {ecc}\n"


@pytest.fixture
def run(cli, tmp_path):
    def with_csv(command, content, *arguments):
        (tmp_path / "gpu.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli(command, "--gpu-csv", "gpu.csv", *arguments)

    return with_csv


def gpus(result):
    return result.json()["telemetry"]["gpus"]


def episodes(result):
    return [(a["kind"], a["group"], a["started_at"], a["ended_at"]) for a in result.json()["alerts"]]


def at(minute):
    return rfc3339(NOON + minute * MINUTE)


def test_a_chosen_period_holds_only_its_own_readings(run):
    content = HEADER + row(0, used=100) + row(24 * 60, used=900)
    (gpu,) = gpus(run("report", content, "--period", "2026-03-01", "--format", "json"))
    assert gpu["memory_used_bytes"]["max"] == 100 * 2**20


def test_a_real_recording_is_reported(run):
    (gpu,) = gpus(run("report", H100.read_text(), "--format", "json"))

    assert (gpu["index"], gpu["name"]) == ("0", "NVIDIA H100 80GB HBM3")
    assert gpu["utilization_ratio"] == {"mean": pytest.approx(3 / 14, 1e-5), "max": 1, "last": 0}
    assert gpu["memory_used_bytes"]["max"] == 80_481 * 2**20
    assert gpu["memory_pressure_ratio"]["max"] == pytest.approx(1 - 599 / 81_559)
    assert gpu["power_watts"]["max"] == 701.69
    assert gpu["throttled_ratio"] == pytest.approx(3 / 14, 1e-5)
    assert (gpu["energy_joules"], gpu["uncorrected_ecc_errors"], gpu["was_lost"]) == (None, 0, False)
    assert "busy 21% (100%), memory 59.3 (78.6) of 79.6 GiB" in " ".join(
        run("report", H100.read_text()).out.split()
    )


def test_in_a_real_recording_only_the_full_stretch_is_pressure(run, tmp_path):
    (tmp_path / "c.yaml").write_text("telemetry: {memory_pressure: {after: 20s}}\ntimezone: Asia/Tokyo")
    result = run("backtest", H100.read_text(), "-c", "c.yaml", "--format", "json")

    ((kind, _, started_at, _),) = episodes(result)
    assert (kind, started_at[:19]) == ("memory_pressure", "2026-12-25T01:31:17")
    assert result.err == ""


def without_units(text):
    return re.sub(r"(?<=\d) (%|MiB|W|MHz)", "", text)


def reversed_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(reversed(rows))


@pytest.mark.parametrize(
    "resave",
    [
        without_units,
        reversed_rows,
        lambda text: text + text,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.rstrip().encode("utf-8-sig")),
        lambda text: re.sub(r"(\d)\.(\d\d;)", r"\1,\2", without_units(text).replace(", ", ";")),
        lambda text: "GPU memory, March\n\n" + text.replace("event", "throttle").replace("MiB]", "MIB]"),
        lambda text: text + "Total" + ", 99" * 17 + "\n" + text[-60:-30],
    ],
)
def test_however_it_was_saved_it_reads_the_same(run, resave):
    clean = gpus(run("report", H100.read_text(), "--format", "json"))
    assert gpus(run("report", resave(H100.read_text()), "--format", "json")) == clean


def test_single_throttle_columns_and_missing_values_are_read(run):
    header = "pci.bus_id, memory.used [MiB], clocks_event_reasons.hw_slowdown, power.draw [W]\n"
    rows = "00:06.0, [N/A], Active, lots\n00:06.0, [Not Supported], Not Active, 70\n"
    result = run("report", header + rows, "--format", "json")
    (gpu,) = gpus(result)

    assert (gpu["memory_used_bytes"], gpu["throttled_ratio"], gpu["power_watts"]["mean"]) == (None, 0.5, 70)
    assert "gpu.csv:2: power_draw is not a number" in result.err


def test_a_backtest_joins_each_gpus_alerts_to_those_of_the_requests(run, tmp_path):
    lines = (json.dumps({"ts": NOON + second, "status": "error"}) + "\n" for second in range(600, 720))
    (tmp_path / "requests.log").write_text("".join(lines))
    rows = [row(minute, used=990 if 20 <= minute < 30 else 920) for minute in range(40)]
    rows += [row(minute, ecc=3 if minute < 5 else 4, index=1) for minute in (*range(10), 200)]
    rows.append(row(201, index=1).replace("920 MiB, 1000 MiB, 0", ", ".join(["[GPU is lost]"] * 3)))
    found = episodes(run("backtest", HEADER + "".join(rows), "requests.log", "--format", "json"))

    assert found.pop(1)[0] == "burn"
    assert found == [
        ("gpu_fault", {"uuid": "index-1"}, at(5), at(65)),
        ("memory_pressure", {"uuid": "index-0"}, at(25), at(31)),
        ("gpu_fault", {"uuid": "index-1"}, at(201), None),
    ]


def test_readings_from_another_time_than_the_requests_are_pointed_out(run, tmp_path):
    (tmp_path / "requests.log").write_text(json.dumps({"ts": NOON, "status": "ok"}))
    assert "no time in common" in run("backtest", HEADER + row(120), "requests.log").err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (row(0), "gpu.csv: it has no nvidia-smi header"),
        (bytes(range(256)) * 999, "gpu.csv: it has no nvidia-smi header"),
        (HEADER, "no row under its header"),
        (HEADER.replace("MiB", "GB") + row(0), "gpu.csv:1: memory_used is in gb"),
        (HEADER + "01/02/2026 10:00, 0, 1, 2, 0\n", "gpu.csv:2: in 01/02/2026 10:00 either number"),
        ("memory.used [MiB]\n5 MiB\n", "query `timestamp` too"),
    ],
    ids=range(6),
)
def test_an_unusable_file_is_explained(run, content, words):
    result = run("backtest", content)
    assert result.code == 2
    assert words in " ".join(result.err.split())


def test_an_agents_report_covers_its_servers_and_container(stepped, cli):
    class Source:
        name, interval_seconds = "made up", 10

        def read(self, now):
            step, server = (now - NOON) // 30, (("server", "[bold]vllm"), ("model", ""))
            return [
                Sample(now, "inferslo_server_queue_depth", server, step),
                Sample(now, "inferslo_server_preemptions_total", server, 100 + step),
                *(
                    Sample(now, f"inferslo_host_cgroup_{name}", (("cgroup", "server"),), value)
                    for name, value in {
                        "memory_working_set_bytes": 2**31,
                        "cpu_periods_total": 100 * step,
                        "cpu_throttled_periods_total": 25 * step,
                        "oom_kills_total": 7 + (step > 2),
                    }.items()
                ),
            ]

    agent = stepped("telemetry: {gpu: off, host: off}")
    assert agent.report()["telemetry"] is None
    agent.parts.sampler.add(Source())
    for _ in range(4):
        agent.parts.sampler.step()
        agent.step(30)
    text = " ".join(cli("report", "--state", "state", "--at", at(2)).out.split())

    assert "[bold]vllm queue 1.5 (3); 3 preemptions" in text
    assert "Server's container memory 2.0 (2.0) GiB; 1 OOM kill, CPU throttled in 25% of periods" in text
