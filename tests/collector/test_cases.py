"""Small logs shaped like those in public reports, with invented values and model-labelled results."""

import json
from pathlib import Path

import pytest

from tests.support.hints import outcomes_of, report_following_hints

CASES = sorted(path.parent for path in (Path(__file__).parent / "cases").glob("*/expected.json"))
CASES.remove(LLAMA_2024 := Path(__file__).parent / "cases/llama-2024")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_it_is_read_or_refused_with_a_fix_that_works(case, cli):
    expected = json.loads((case / "expected.json").read_text())
    (log,) = case.glob("input.*")

    report, flags = report_following_hints(cli, log, *expected.get("args", ()))

    assert not (flags and expected["must"] == "read")
    assert (report["requests"], outcomes_of(report)) == (expected["requests"], expected["outcomes"])
    for side, count in expected.get("tokens", {}).items():
        assert report["tokens"][side] == count
    if "latency_p50_seconds" in expected:
        assert report["latency_seconds"]["p50"] == pytest.approx(expected["latency_p50_seconds"], rel=0.01)
    if "cost_usd" in expected:
        assert report["cost"]["usd"] == pytest.approx(expected["cost_usd"], rel=1e-4)


def test_llama_server_of_2024_is_refused_with_a_way_to_its_availability(cli, tmp_path):
    refused = cli("report", LLAMA_2024 / "input.log")
    assert (refused.code, "`format: logfmt`" in refused.err) == (2, True)
    (tmp_path / "c.yaml").write_text(f"sources: [{{path: {LLAMA_2024 / 'input.log'}, format: logfmt}}]")
    assert outcomes_of(cli("report", "--config", "c.yaml", "--format", "json").json()) == {"ok": 3}
