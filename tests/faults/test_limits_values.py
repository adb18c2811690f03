"""A number that cannot be true is as good as absent, in every format and on every page."""

import json
import random
import re

import pytest

from fuzz.logs import read
from fuzz.promises import poison_in
from tests.support import otlp
from tests.support.capped import SOAK
from tests.support.server_logs import SAMPLES, cri
from tests.support.traffic import NOON

CONFIG = """
objectives:
  - {name: up, kind: availability, target: 99%}
  - {name: quick, kind: latency, target: 95%, limits: {latency: 3s, ttft: 1s, tpot: 50ms, queue_wait: 1s}}
cost: {prices: [{match: {model: '*'}, input_per_million: 2, output_per_million: 8}]}
spend: [{name: dollars, limit: $20, period: month}, {name: tokens, limit: 5M tokens, period: month}]
"""
ABSURD = ("NaN", "Infinity", "-Infinity", "-1", "1e308", "1e300", "1e999", "9" * 400, "31536000000")
USUAL = {"latency_ms": 900, "ttft_ms": 80, "queue_wait_ms": 5, "input_tokens": 70, "output_tokens": 30}
USUAL |= {"cached_input_tokens": 10, "cost_usd": 0.01}
PAGES = ("/", "/v1/report", "/v1/alerts", "/v1/advice", "/metrics")


def as_json(rows):
    return "".join("{" + ",".join(f'"{key}":{value}' for key, value in row.items()) + "}\n" for row in rows)


def as_logfmt(rows):
    return "".join(" ".join(f"{key}={value}" for key, value in row.items()) + "\n" for row in rows)


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])


WRITERS = {
    "json": as_json,
    "logfmt": as_logfmt,
    "csv": as_csv,
    "array": lambda rows: "[" + as_json(rows).replace("}\n", "},\n") + "null]",
    "cri": lambda rows: cri(as_json(rows)).decode(),
}


def twins(usual_rows):
    """Return rows with absurd values, and the same with nulls in their places."""
    usual = {"ts": int(NOON), "model": '"m"', "status": 200} | USUAL
    odd = [(key, value) for key in USUAL for value in ABSURD] + [("ttft_ms", 3_600_000)]
    return (
        [usual] * usual_rows + [usual | {key: "null" if blank else value} for key, value in odd]
        for blank in (False, True)
    )


@pytest.mark.parametrize("usual_rows", [3, 600], ids=["parsed", "scanned"])
@pytest.mark.parametrize("name", WRITERS)
def test_an_absurd_value_reads_as_a_missing_one_with_a_notice(name, usual_rows):
    absurd, blank = (read(WRITERS[name](rows)) for rows in twins(usual_rows))
    assert absurd.requests == blank.requests and len(absurd.requests) == usual_rows + 64
    assert absurd.notices - blank.notices == {"unusable_value": 64}


def test_reports_and_metrics_are_those_of_the_log_without_them(stepped, cli, tmp_path):
    seen = []
    for number, rows in enumerate(twins(100)):
        (folder := tmp_path / "twin").mkdir()  # Reports name their sources.
        agent = stepped(CONFIG, folder)
        agent.append(as_json(rows))
        agent.step()
        assert agent.metrics().sum("inferslo_requests_total") == 164
        wanted = re.compile("tokens|usd|spend|_bucket|_sum").search
        sums = [(one.name, one.value) for one in agent.metrics().samples if wanted(one.name)]
        arguments = ("report", "-c", folder / "inferslo.yaml", agent.log, "--format")
        seen.append((sums, agent.report(), cli(*arguments, "json").json(), cli(*arguments, "csv").out))
        agent.close()
        folder.rename(tmp_path / str(number))
    for absurd, blank in zip(*seen, strict=True):
        assert absurd == blank


def spoiled(text, rng):
    """Yield the log with one of its numbers made absurd."""
    numbers = list(re.finditer(r"\d+(?:\.\d+)?", text))
    for number in rng.sample(numbers, min(len(numbers), 1000 if SOAK else 8)):
        yield text[: number.start()] + rng.choice(ABSURD) + text[number.end() :]


@pytest.mark.parametrize("name", SAMPLES)
def test_no_server_format_lets_one_through(name):
    for log in spoiled(SAMPLES[name].text, random.Random(name)):
        assert read(log, format=SAMPLES[name].format).requests


def test_no_page_shows_one_and_no_time_moves_the_windows(stepped, cli):
    agent = stepped(CONFIG)
    times = ('"9999-12-31T23:59:59Z"', '"0001-01-01T00:00:00Z"', "253402300799", "0", *ABSURD[:-1])
    rows = next(twins(100))
    rows += [rows[0] | {"ts": ts} for ts in times]
    rows += [rows[0] | {"cost_usd": "null", "cached_input_tokens": 1000}]
    rows += [rows[0] | dict.fromkeys(USUAL, tiny) for tiny in ("0", "-0.0", "5e-324", "1e-300")]
    agent.append(as_json(rows))
    numbers = [name for name in otlp.VLLM if "latency" in name or "usage" in name]
    spans = [
        otlp.vllm_span(otlp.VLLM | {name: {"doubleValue": value}})
        for name in numbers
        for value in ("NaN", "Infinity", -1, 1e308)
    ]
    spans.append(otlp.vllm_span(otlp.VLLM, endTimeUnixNano=str(2**64 - 1)))
    otlp.send(agent, *spans[::2])
    otlp.send(agent, *spans[1::2], content_type=otlp.PROTOBUF)
    agent.step()
    assert agent.report()["requests"] == len(rows) + len(spans)
    assert 1 < agent.metrics().sum("inferslo_metered_cost_usd_total") < 2
    assert not agent.alerts()
    pages = [agent.get(page).text.replace('le="+Inf"', "") for page in PAGES]
    arguments = ("report", "-c", "inferslo.yaml", agent.log, "--format")
    pages += [cli(*arguments, shape).out for shape in ("text", "html", "markdown", "csv", "json")]
    assert json.loads(pages[-1])["period"]["end"] == "2026-03-01T12:01:00Z"
    assert [found for page in pages for found in poison_in(page)] == []
