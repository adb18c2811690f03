"""Formats, files, the release gate and the progress bar."""

import csv
import io
import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from inferslo.reports.spreadsheet import COLUMNS
from tests.support.agent import INFERSLO
from tests.support.traffic import NOON, line, lines


def table(cli, text, *arguments):
    Path("app.log").write_text(text)
    result = cli("report", "app.log", "--output", "report.csv", *arguments)
    assert (result.code, result.out) == (0, ""), result.err
    content = Path("report.csv").read_bytes().decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(content, newline=""), strict=True)
    assert (tuple(header), len(rows)) == (COLUMNS, content.count("\n") - 1)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_csv_has_the_jsons_figures_as_plain_numbers_and_local_times(cli):
    Path("slo.yaml").write_text("timezone: Asia/Kolkata")
    text = lines(990, NOON, 600, cost_usd=1e-8) + lines(10, NOON + 300, status=500)
    rows = table(cli, text, "-c", "slo.yaml")
    total, objective = rows[:2]
    assert (total["section"], total["requests"], total["failed"]) == ("total", "1000", "10")
    assert (total["start"], total["timezone"]) == ("2026-03-01 17:30:00", "Asia/Kolkata")
    assert (total["cost_usd"], total["input_tokens"]) == ("0.0000099", "")
    assert (objective["name"], objective["state"], objective["budget_remaining"]) == (
        "availability",
        "missed",
        "-9",
    )
    assert sum(int(row["requests"]) for row in rows if row["section"] == "step") == 1000
    assert [row["bad_requests"] for row in rows if row["section"] == "incident"] == ["10"]
    assert Path("report.csv").read_bytes().startswith(b"section,")


def test_no_name_becomes_a_formula_or_breaks_a_row(cli):
    names = {
        **{name: f"'{name}" for name in ("=cmd()", "+x", "-x", "@x", '=HYPERLINK("x","y")', "\uff1dx")},
        **{name: name for name in ('say "hi", twice', "/übersetzen", "<script>x</script>", "a-b")},
        "a\n=b": "a =b",
        "c\t=d": "c =d",
        "a\x1b=b": "a\\x1b=b",
        "a;=b": "a;'=b",
    }
    rows = table(cli, "".join(line(NOON, route=name, model=name, tenant=name, cost_usd=1) for name in names))
    for section, column in (("route", "route"), ("route", "model"), ("cost_by_tenant", "name")):
        assert {row[column] for row in rows if row["section"] == section} == set(names.values())
    assert Path("report.csv").read_bytes().startswith(b"\xef\xbb\xbf"), "Excel needs it to read UTF-8"


@pytest.mark.parametrize("text", [line(), line(NOON), lines(50, NOON, 600, status=500)], ids=range(3))
def test_a_file_gets_the_format_that_its_name_suggests(cli, text):
    Path("app.log").write_text(text)
    for name, shape in (("r.HTML", "html"), ("r.md", "markdown"), ("r.json", "json"), ("r.txt", "text")):
        assert cli("report", "app.log", "-o", name).code == 0
        assert Path(name).read_text() == cli("report", "app.log", "--format", shape).out
    assert cli("report", "app.log", "-o", "r.md", "--format", "json").code == 0
    assert json.loads(Path("r.md").read_text())["requests"] == text.count("\n")


@pytest.mark.parametrize(
    ("log", "output", "words"),
    [
        ("app.log", "app.log", "is an input"),
        ("*.log", "./app.log", "is an input"),
        ("app.log", ".", "this is a folder"),
        ("app.log", "missing/r.html", "there is no folder missing"),
    ],
)
def test_an_output_that_cannot_be_used_is_refused_and_nothing_is_lost(cli, log, output, words):
    Path("app.log").write_text(line())
    result = cli("report", log, "-o", output)
    assert (result.code, words in result.err, Path("app.log").read_text()) == (2, True, line())


def test_a_gate_does_not_pass_on_no_data_unless_told_to(cli):
    Path("app.log").write_text(lines(10, NOON))
    empty = ("report", "app.log", "--period", "2026-02", "--check")
    result = cli(*empty)
    assert result.code == 3
    assert "no request lies in February 2026" in result.err
    assert "availability judged no request" in result.err
    assert cli(*empty, "--allow-no-data").code == 0
    Path("app.log").write_text(line(status=500, latency_ms=None))
    assert (
        cli("report", "app.log", "--check").code
        == cli("report", "app.log", "--check", "--allow-no-data").code
        == 1
    )


def test_a_gate_never_passes_traffic_that_it_cannot_judge(cli):
    Path("app.log").write_text(lines(10, NOON, latency_ms=None))
    result = cli("report", "app.log", "--check", "--allow-no-data")
    assert (result.code, "latency is unmeasurable" in result.err) == (3, True)


def test_a_gate_fails_on_the_spend_of_the_period_that_was_asked_for(cli):
    Path("app.log").write_text(lines(11, NOON - 86400, cost_usd=1) + line(NOON, cost_usd=1))
    Path("slo.yaml").write_text("spend: [{name: bill, limit: $10, period: month}]")
    gate = ("report", "app.log", "-c", "slo.yaml", "--check")
    assert cli(*gate).code == 0
    result = cli(*gate, "--period", "2026-02")
    assert (result.code, "bill is over its limit" in result.err) == (1, True)


def on_a_terminal(*arguments):
    """Return standard output, and what standard error drew on a terminal."""
    ours, theirs = pty.openpty()
    drawn = b""
    with subprocess.Popen(
        [*INFERSLO, *arguments], stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with suppress(OSError):  # Linux's way of saying that the other end has closed.
            while data := os.read(ours, 2**16):
                drawn += data
        os.close(ours)
        return process.stdout.read(), drawn.decode()


def test_a_long_file_shows_progress_on_a_terminal_and_nowhere_else(cli):
    Path("long.log").write_text(line(NOON, prompt="x" * 2**14) * 1400)
    out, drawn = on_a_terminal("report", "long.log", "--format", "json")
    assert (json.loads(out)["requests"], "Reading" in drawn, "100%" in drawn) == (1400, True, True)
    assert cli("report", "long.log").err == ""
