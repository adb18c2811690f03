"""The agent's budgets equal a naive recount, whatever the order, the batching and the restarts."""

import json
import random
from collections import Counter
from fractions import Fraction

import pytest

from tests.support.traffic import NOON, line

NOW = NOON + 17 * 60 + 30
CONFIG = """
objectives:
  - {name: availability, kind: availability, target: 99%, window: 2d, group_by: [model]}
  - {name: latency, kind: latency, target: 95%, window: week, timezone: Asia/Kathmandu, limits: {latency: 3s}}
  - name: goodput
    kind: goodput
    target: 90%
    window: 95m
    match: {route: /chat}
    limits: {ttft: 800ms, tpot: 50ms}
    maintenance: [{start: 2026-03-01 11:07, end: 2026-03-01 11:33}]
"""
WEEK_START = NOON - 12 * 3600 - 6 * 86400 - (5 * 60 + 45) * 60
FAILURES = ("timeout", "oom", "overloaded", "error")


def make_requests(chance):
    edges = [WEEK_START, NOON + 17 * 60 - 2 * 86400, NOON - 78 * 60, NOON - 53 * 60, NOON - 27 * 60]
    for _ in range(chance.randint(200, 700)):
        ttft, tokens = chance.choice([None, 100, 800, 801]), chance.choice([None, 0, 1, 2, 45])
        yield {
            "ts": chance.choice([*edges, NOW - 100, NOW - chance.randint(100, 9 * 86400)])
            + chance.randint(-70, 70),
            "route": chance.choice(["/chat", "/embed", None]),
            "model": chance.choice(["a", "b", None]),
            "status": chance.choice(["ok"] * 12 + [*FAILURES, "cancelled", "invalid"]),
            "latency_ms": chance.choice([None, 850, 851, 3000, 3001]),
            "ttft_ms": ttft,
            "output_tokens": tokens,
        }


def over_goodput_limits(request):
    latency, ttft, tokens = request["latency_ms"], request["ttft_ms"], request["output_tokens"]
    if ttft is None:
        return request["status"] != "ok" and not tokens and (latency or 0) > 800
    return ttft > 800 or (
        latency is not None and (tokens or 0) > 1 and Fraction(latency - ttft, tokens - 1) > 50
    )


def recount(requests):
    """Count each (objective, group, whether good), one request at a time."""
    counts = Counter()
    for request in requests:
        ts, status, latency = request["ts"], request["status"], request["latency_ms"]
        ok, failed = status == "ok", status in FAILURES
        if ts >= NOON + 17 * 60 - 2 * 86400 and (ok or failed):
            counts.update([("availability", None, ok), ("availability", request["model"] or "", ok)])
        if ts >= WEEK_START and latency is not None and (ok or (latency > 3000 and status != "invalid")):
            counts["latency", None, ok and latency <= 3000] += 1
        in_window = ts >= NOON - 78 * 60 and not NOON - 53 * 60 <= ts < NOON - 27 * 60
        slow = status != "invalid" and over_goodput_limits(request)
        if in_window and request["route"] == "/chat" and (ok or failed or slow):
            counts["goodput", None, ok and not slow] += 1
    return counts


def counted(report):
    counts = Counter()
    for objective in report["objectives"]:
        for group, result in [(None, objective), *((g["group"]["model"], g) for g in objective["groups"])]:
            bad = result["total"] - result["good"]
            counts[objective["name"], group, True], counts[objective["name"], group, False] = (
                result["good"],
                bad,
            )
            if result["total"]:
                allowed = (1 - objective["target"]) * result["total"]
                assert result["budget_remaining"] == pytest.approx(1 - bad / allowed)
    return +counts


@pytest.mark.parametrize("seed", range(25))
def test_budgets_equal_a_naive_recount(stepped, cli, seed):
    chance = random.Random(seed)
    requests = list(make_requests(chance))
    text = "".join(line(**request) for request in requests)
    agent = stepped(CONFIG, now=NOW)
    cuts = sorted(chance.sample(range(len(text)), chance.randint(0, 10)))
    for start, stop in zip([0, *cuts], [*cuts, len(text)], strict=True):
        agent.append(text[start:stop])
        for _ in range(chance.randint(0, 2)):
            chance.choice([agent.restart, lambda: agent.step(0.5)])()
    agent.step(NOW + 20 - agent.now)

    expected = recount(requests)
    report = agent.report()
    assert counted(report) == expected
    in_week = [request for request in requests if request["ts"] >= WEEK_START]
    assert +Counter(report["outcomes"]) == Counter(request["status"] for request in in_week)
    assert report["tokens"]["output"] == sum(request["output_tokens"] or 0 for request in in_week)
    assert agent.metrics().sum("inferslo_requests_total") == len(requests)

    options = ["--at", agent.now, "--format", "json"]
    assert counted(cli("report", "--state", "state", *options).json()) == expected
    assert counted(json.loads(cli("report", agent.log, "-c", "inferslo.yaml", *options).out)) == expected
