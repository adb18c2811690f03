import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.needs import reference_data
from tests.support.traffic import NOON, line, lines


def report(cli, text, *arguments):
    Path("app.log").write_text(text)
    return cli("report", "app.log", "--format", "json", *arguments).json()


def fields(**mapping):
    return [word for pair in mapping.items() for word in ("--field", "=".join(pair))]


def test_it_reproduces_the_published_percentiles_of_llmperf(cli):
    runs = sorted(reference_data("llmperf/individual").glob("*.json"))
    assert len(runs) == 8
    for run in runs:
        published = json.loads((run.parent.parent / "summary" / run.name).read_text())
        mapping = fields(latency_s="end_to_end_latency_s", status="error_code")
        found = cli("report", run, "--format", "json", *mapping).json()
        assert found["outcomes"]["ok"] == published["results_num_completed_requests"]
        for ours, theirs in (("latency_seconds", "end_to_end_latency_s"), ("ttft_seconds", "ttft_s")):
            expected = {p: published[f"results_{theirs}_quantiles_{p}"] for p in ("p50", "p95", "p99")}
            assert found[ours] == pytest.approx(expected, rel=1e-9), run.name


def test_it_reproduces_the_published_percentiles_of_vllm(cli):
    runs = sorted(reference_data("vllm-runs").glob("*/requests.jsonl"))
    assert len(runs) == 2
    mapping = fields(
        latency_s="last_token_ts-queued_ts", ttft_s="first_token_ts-queued_ts", output_tokens="output_toks"
    )
    for run in runs:
        rows = (row.split() for row in run.with_name("summary.txt").read_text().splitlines())
        published = {(row[0].lower(), row[1]): row[2] for row in rows if len(row) == 5}
        found = cli("report", run, "--format", "json", *mapping).json()
        for measure in ("latency", "ttft", "tpot"):
            for ours, theirs in (("p50", "Median"), ("p95", "P95"), ("p99", "P99")):
                assert f"{found[f'{measure}_seconds'][ours] * 1000:.1f}" == published[measure, theirs]


def test_the_json_has_the_promised_keys_and_null_for_unknown(cli):
    statuses = ["ok"] * 990 + [504] * 4 + ["oom"] + [499] * 3 + [400] * 2
    found = report(cli, "".join(line(NOON, status=s, input_tokens=1500, output_tokens=300) for s in statuses))
    assert (found["requests"], found["rejected_lines"]) == (1000, 0)
    assert found["outcomes"] == {
        "ok": 990,
        "timeout": 4,
        "oom": 1,
        "overloaded": 0,
        "error": 0,
        "cancelled": 3,
        "invalid": 2,
    }
    assert (found["tokens"]["input"], found["tokens"]["output"]) == (1_500_000, 300_000)
    assert found["cost"].items() >= {"usd": None, "unpriced_requests": 1000}.items()
    assert found["queue_wait_seconds"] == {"p50": None, "p95": None, "p99": None}
    availability = found["objectives"][0]
    assert (availability["name"], availability["good"], availability["total"]) == ("availability", 990, 995)
    assert availability["budget_remaining"] == pytest.approx(-4.025, abs=0.001)


def test_totals_cover_everything_and_windows_end_at_the_last_request_or_at(cli):
    text = lines(5, NOON - 40 * 86400, status=500) + lines(60, NOON, 60)
    assert (report(cli, text)["requests"], report(cli, text)["objectives"][0]["total"]) == (65, 60)
    earlier = report(cli, text, "--at", "2026-03-01T13:00:09+01:00")
    assert (earlier["requests"], earlier["objectives"][0]["total"]) == (65, 10)


def test_a_future_timestamp_is_reported_and_moves_no_window(cli):
    Path("app.log").write_text(lines(9, NOON) + line(4_000_000_000))
    result = cli("report", "app.log", "--format", "json")
    assert (result.json()["at"], result.json()["objectives"][0]["total"]) == ("2026-03-01T12:00:00Z", 10)
    assert "ahead of this machine's clock" in result.err


def test_a_file_without_timestamps_has_budgets_and_no_windows(cli):
    found = report(cli, line() * 3 + line(status=500))
    assert (found["at"], found["objectives"][0]["window"], found["objectives"][0]["good"]) == (None, None, 3)
    assert cli("backtest", "app.log").code == 2


@pytest.mark.parametrize(("count", "tolerance"), [(100_000, 1e-12), (100_001, 0.01)])
def test_percentiles_are_exact_up_to_100000_values_and_then_within_one_percent(cli, count, tolerance):
    seconds = np.random.default_rng(2).lognormal(0, 1, count)
    found = report(cli, "".join(f'{{"latency_s":{value}}}\n' for value in seconds))["latency_seconds"]
    assert list(found.values()) == pytest.approx(np.percentile(seconds, [50, 95, 99]), rel=tolerance)


def test_globs_and_compressed_files_are_read_once_each(cli):
    Path("a.log").write_text(lines(2, NOON))
    Path("a.log.1.gz").write_bytes(gzip.compress(lines(3, NOON).encode()))
    Path("a.log.gz").write_bytes(gzip.compress(Path("a.log").read_bytes()))
    assert cli("report", "a.log*", "a.log", "--format", "json").json()["requests"] == 5


def test_the_text_gives_a_verdict_and_check_gives_an_exit_code(cli):
    Path("app.log").write_text(lines(9994, NOON, route="/[red]x\x1b[2J") + lines(6, NOON, status=500))
    result = cli("report", "app.log", "--check")
    assert result.code == 0
    assert "availability met: 99.94% against 99.9%; 40% of the budget left" in result.out
    assert "/[red]x" in result.out
    assert "\x1b" not in result.out
    Path("app.log").write_text(line(status=500))
    assert (cli("report", "app.log").code, cli("report", "app.log", "--check").code) == (0, 1)


def test_a_limit_that_the_log_cannot_measure_is_reported(cli):
    Path("app.log").write_text(line(latency_ms=None) * 4)
    result = cli("report", "app.log", "--format", "json")
    assert (
        result.json()["objectives"][1].items()
        >= {"state": "unmeasurable", "unmeasured": {"latency": 4}}.items()
    )
    assert "skipped its latency limit" in result.err


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("", ["app.log"], "it is empty"),
        ('{"latency": 12}\n', ["app.log"], "app.log:1"),
        ("", ["missing.log"], "no such file"),
        ("", ["."], "this is a folder"),
        (line(), ["app.log", "--field", "latency"], "OURS=THEIRS"),
        (line(), ["app.log", "--field", "latncy_s=x"], "did you mean"),
        (line(), ["app.log", "--config", "missing.yaml"], "missing.yaml"),
    ],
)
@pytest.mark.parametrize("command", ["report", "backtest"])
def test_unusable_input_exits_2_with_the_cause(cli, command, text, arguments, words):
    Path("app.log").write_text(text)
    result = cli(command, *arguments)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_a_log_without_statuses_does_not_pass_for_available_in_silence(cli):
    Path("app.log").write_text(line(status=None) * 4)
    assert "availability cannot be measured" in cli("report", "app.log").err


def test_an_applications_health_checks_are_not_requests(cli):
    text = line(route="/healthz") * 50 + line(status=500) + line(route="/health", output_tokens=9)
    assert report(cli, text)["requests"] == 2
