"""The page for traffic that is refused, on simulated services and a real deploy."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from inferslo.records import Outcome
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import FAILURES
from inferslo.slo.traffic.refused import RefusedRule
from inferslo.slo.traffic.refused_live import RefusedWatch
from inferslo.slo.windows import Maintenance, Span
from tests.support.rhythms import always, arrivals, at, batch_of, bursts, office, refusal_alerts, refused_from
from tests.support.scenarios import ONSET, availability, spans

DEPLOY = Path(__file__).parent / "incidents/deploy_small_context.jsonl.gz"
"""A real llama-server, restarted for 90 seconds with a context too small for 41% of the prompts."""
START, STOP, END = 400, 700, 760


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def stream(random, rate, share=0.0, **labels):
    return refused_from(arrivals(np.full(END, rate), random), START, STOP, share, random, **labels)


@pytest.mark.parametrize("tenants", [[""], ["only"], ["a", "b", "c", "d"]])
@pytest.mark.parametrize(("rate", "share", "by"), [(100, 1, 1), (100, 0.41, 2), (10, 1, 3), (1, 1, 25)])
def test_refusals_in_place_of_successes_page_for_as_long_as_they_last(random, rate, share, by, tenants):
    streams = [one for name in tenants for one in stream(random, rate / len(tenants), share, tenant=name)]
    [(first, last)] = spans(refusal_alerts(*streams))
    assert START < first <= START + by
    assert STOP < last <= STOP + 25


@pytest.mark.parametrize("label", ["route", "model"])
def test_one_small_route_or_model_that_is_refused_pages_by_name(random, label):
    [alert] = refusal_alerts(
        *stream(random, 500, **{label: "big"}), *stream(random, 30, 1, **{label: "gone"})
    )
    assert f"requests for {label}=gone (100%) were refused" in alert.summary
    [(first, last)] = spans([alert])
    assert first <= START + 2 and STOP < last <= STOP + 2


def test_an_outage_pages_and_ends_through_a_scanner_that_never_stops(random):
    scanner = arrivals(np.full(END, 100), random), True, {"route": "/.env"}
    [(first, last)] = spans(refusal_alerts(*stream(random, 100, 1), scanner))
    assert first <= START + 2 and STOP < last <= STOP + 5


def test_callers_that_have_all_moved_to_a_path_that_does_not_exist_page(random):
    served, (refused, *_) = stream(random, 100, 1)
    assert len(refusal_alerts(served, (refused, True, {"route": "/v2/chat"}))) == 1


def test_refusals_that_all_go_to_one_placeholder_tenant_page(random):
    (served, *_), (refused, *_) = stream(random, 100, 1)
    assert (
        len(refusal_alerts((served, False, {"tenant": "a"}), (refused, True, {"tenant": "anonymous"}))) == 1
    )


def test_a_deploy_at_night_pages_when_the_morning_is_refused(random):
    streams = refused_from(arrivals(office(3, random, 20), random), at(2, 3), at(2, 12), 1, random)
    [(first, last)] = spans(refusal_alerts(*streams))
    assert first <= at(2, 10) and at(2, 12) < last <= at(2, 12, 5)


@pytest.mark.parametrize("labels", [{"route": "/.env"}, {}, {"tenant": "careless"}])
def test_a_scanner_or_a_careless_caller_pages_no_one(random, labels):
    tenants = ["a", "b"] if "tenant" in labels else ["", ""]
    served = [(arrivals(always(2, 25, 0.5), random), False, {"tenant": name}) for name in tenants]
    assert refusal_alerts(*served, (bursts(at(2, 0), random, 50), True, labels)) == []


def test_a_scanner_at_closing_time_or_at_night_pages_no_one(random):
    served, scanner = arrivals(office(4, random, 30), random), np.zeros(at(4, 0), dtype=np.int64)
    closed = int(np.flatnonzero(served)[-1]) + 1
    scanner[closed : closed + 20] = scanner[at(3, 3) : at(3, 4)] = 30
    assert refusal_alerts((served, False, {}), (scanner, True, {})) == []


def test_one_large_tenant_whose_key_expires_pages_no_one(random):
    assert refusal_alerts(*stream(random, 70, 1, tenant="large"), *stream(random, 30, tenant="small")) == []


def test_none_starts_in_maintenance_or_where_an_objective_counts_refusals(random):
    paused = availability(maintenance=(Maintenance(once=Span(ONSET + START, ONSET + STOP)),))
    assert refusal_alerts(*stream(random, 100, 1), objective=paused) == []
    assert RefusedRule.of([availability(bad_outcomes=(*FAILURES, Outcome.INVALID))], HealthPolicy()) is None


def test_the_live_rule_in_bounded_memory_equals_the_replay(random, monkeypatch):
    monkeypatch.setattr("inferslo.slo.traffic.refused_live._MAX_ROWS", 500)
    streams = [one for name in "abc" for one in stream(random, 20, 0.5, tenant=name, model=name)]
    batch, watch = batch_of(*streams), RefusedWatch(RefusedRule.of([availability()], HealthPolicy()))
    minute, firing = (batch.ts // 60).astype(np.int64), []
    for now in range(ONSET, ONSET + END):
        part = batch.take(np.flatnonzero(minute == now))
        watch.add(part, minute[minute == now], *part.combinations(("route", "model")), now * 60.0 + 2)
        firing += [now - ONSET] * len(watch.conditions(now * 60.0 + 2))
    [(first, last)] = spans(refusal_alerts(*streams))
    assert firing == list(range(int(first), int(last)))
    assert watch.rule.counts.rows().minute[watch.rule.counts.rows().key > 0].min() > ONSET + 100


def test_a_models_page_lasts_in_a_log_whose_counts_were_thinned(random):
    batch = batch_of(*stream(random, 200, model="big"), *stream(random, 20, 1, model="gone"))
    rule = RefusedRule.of([availability()], HealthPolicy())
    rule.counts.add(batch, (batch.ts // 60).astype(np.int64), *batch.combinations(("route", "model")))
    rule.trim(ONSET + END + 300, 1500)
    [(first, last)] = spans(rule.replay((ONSET + END) * 60.0))
    assert first <= START + 2 and last >= STOP


@pytest.mark.parametrize("without", ["", "tenant"])
def test_the_real_deploy_is_a_page_and_an_incident(cli, without):
    requests = map(json.loads, gzip.decompress(DEPLOY.read_bytes()).splitlines())
    Path("app.log").write_text("".join(json.dumps({**each, without: None}) + "\n" for each in requests))
    [alert] = cli("backtest", "app.log", "--format", "json").json()["alerts"]
    assert (alert["kind"], alert["severity"]) == ("requests_refused", "page")
    assert alert["started_at"] == "2026-12-31T04:58:00Z"
    [incident] = cli("report", "app.log", "--format", "json").json()["incidents"]
    assert (incident["kind"], incident["severity"]) == ("requests_refused", "page")
    gate = cli("report", "app.log", "--check")
    assert "The refusals are in no budget" in gate.out and "The refusals are in no budget" in gate.err
