"""The machine's clock steps, either way and by any amount, and may step back again."""

import json
import os
from datetime import datetime
from email.utils import formatdate

import httpx
import pytest

from inferslo.agent.clock import Clock
from inferslo.agent.parts.probing.prober import Prober
from inferslo.config.schema import Config
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.alertmanager import VALID_SECONDS, Alertmanager
from inferslo.ledger.outbox import Notice
from inferslo.ledger.sums import MINUTES
from inferslo.slo.alerts import Alert, AlertKey
from inferslo.units import DAY, HOUR, MINUTE
from tests.support.machine import FakeDriver
from tests.support.model_endpoint import STALL, model_endpoint
from tests.support.traffic import NOON, line, lines

YEAR = 365 * DAY
STEPS = {"-40s": -40, "3h": 3 * HOUR, "-2y": -2 * YEAR}
if os.environ.get("INFERSLO_SOAK") == "1":
    STEPS |= {"40s": 40, "-3h": -3 * HOUR, "2y": 2 * YEAR}
any_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
far_step = pytest.mark.parametrize("step", [2 * YEAR, -2 * YEAR], ids=["2y", "-2y"])
any_writer = pytest.mark.parametrize("remote", [False, True], ids=["same clock", "own clock"])


def serve(agent, minutes, *, remote=False, **fields):
    """A `remote` writer's clock does not step."""
    for _ in range(minutes):
        agent.append(lines(60, agent.now - remote * agent.stepped_by, 59, **fields))
        agent.step(MINUTE)


def history(agent):
    """Return every episode so far, apart from the clock's own."""
    alerts = agent.engine.ledger.alerts.since(0)
    return [
        (one.key.kind, one.key.trigger or one.key.severity)
        for one in alerts
        if one.key.kind != "clock_stepped"
    ]


def test_the_clock_runs_evenly_until_it_is_told_to_follow():
    now = {"wall": NOON, "steady": 5.0}
    clock = Clock(lambda: now["wall"], lambda: now["steady"])
    now.update(wall=NOON + 10 - HOUR, steady=15.0)
    assert clock() == NOON + 10
    assert (clock.follow(), clock(), clock.unstepped()) == (-HOUR, NOON + 10 - HOUR, NOON + 10)
    now["wall"] += 0.5
    assert (clock.follow(), clock()) == (0, now["wall"])


@any_step
@any_writer
def test_a_healthy_service_raises_nothing_but_the_step_itself(stepped, caplog, step, remote):
    agent = stepped()
    serve(agent, 3)
    for seconds in (step, -step):
        agent.set_clock(seconds)
        agent.step(0)
        serve(agent, 6, remote=remote)
    assert history(agent) == []
    assert [alert["kind"] for alert in agent.alerts()] == ["clock_stepped"] * (abs(step) >= MINUTE)
    assert f"the clock stepped {'forward' if step > 0 else 'back'} by" in caplog.text
    scraped = agent.metrics()
    assert [one.value for one in scraped.find("inferslo_clock_steps_total")] == [1, 1]
    assert scraped.sum("inferslo_requests_total") == 15 * 60
    agent.step(HOUR)
    assert agent.alerts(kind="clock_stepped") == []


@any_step
@any_writer
def test_an_open_page_stays_one_page_and_a_later_incident_pages_again(stepped, step, remote):
    agent = stepped()

    def pages():
        return [alert["started_at"] for alert in agent.alerts(severity="page")]

    serve(agent, 2)
    serve(agent, 2, status=500)
    (first,) = pages()
    agent.set_clock(step)
    agent.step(0)
    assert pages() == [first]
    serve(agent, 2, remote=remote, status=500)
    assert pages() == [first]
    serve(agent, 10, remote=remote)
    assert pages() == []

    serve(agent, 1, remote=remote, status=500)
    (second,) = pages()
    agent.set_clock(-step)
    agent.step(0)
    assert pages() == [second]
    serve(agent, 10, remote=remote)
    assert pages() == []
    assert history(agent).count(("burn", "page")) == 2


def test_a_step_back_into_an_old_incident_does_not_page_again(stepped):
    agent = stepped()
    serve(agent, 5, status=500)
    serve(agent, 15)
    agent.set_clock(-16 * MINUTE)
    agent.step(0)
    serve(agent, 1)
    assert history(agent).count(("burn", "page")) == 1


@far_step
def test_silence_is_timed_by_how_long_it_has_really_lasted(stepped, step):
    agent = stepped()
    serve(agent, 3)
    agent.step(5 * MINUTE)
    agent.set_clock(step)
    agent.step(MINUTE)
    assert agent.alerts(kind="no_data") == []
    agent.step(6 * MINUTE)
    assert len(agent.alerts(kind="no_data")) == 1


@pytest.mark.parametrize("while_down", [False, True])
def test_a_wrong_clock_deletes_and_coarsens_nothing(stepped, while_down):
    agent = stepped()
    serve(agent, 3)
    kept_from = agent.engine.ledger.minutes_kept_from
    agent.set_clock(2 * YEAR)
    if while_down:
        agent.restart()
    for _ in range(3):
        agent.step(2 * HOUR)
    agent.set_clock(-2 * YEAR)
    agent.step()
    assert agent.report()["objectives"][0]["total"] == 180
    assert agent.engine.ledger.minutes_kept_from == kept_from


def minute_rows_after(agent, days):
    for _ in range(days):
        agent.step(DAY)
    return agent.engine.ledger._db.execute(
        "SELECT count(*) FROM sums WHERE width = ?", (MINUTES,)
    ).fetchone()[0]


def test_a_week_of_a_wrong_clock_leaves_a_whole_window_by_the_minute(stepped):
    agent = stepped()
    serve(agent, 1)
    agent.set_clock(2 * YEAR)
    minute_rows_after(agent, 7)
    assert agent.engine.ledger.minutes_kept_from * MINUTE <= agent.now - agent.stepped_by - 31 * DAY


def test_history_still_expires_under_a_clock_that_stays_ahead(stepped):
    agent = stepped()
    serve(agent, 1)
    agent.set_clock(2 * YEAR)
    assert minute_rows_after(agent, 23) > 0
    assert minute_rows_after(agent, 2) == 0


def test_a_crash_loop_under_a_wrong_clock_deletes_nothing(stepped):
    agent = stepped("advice: off")
    serve(agent, 1)
    kept_from = agent.engine.ledger.minutes_kept_from
    for _ in range(3):
        agent.set_clock(YEAR)
        agent.restart()
        agent.step()
    assert agent.engine.ledger.minutes_kept_from == kept_from


@pytest.mark.parametrize("step", [-2 * YEAR, DAY - NOON], ids=["2y", "1970"])
def test_a_boot_in_the_past_does_not_put_off_retention(stepped, step):
    agent = stepped()
    serve(agent, 1)
    agent.set_clock(step)
    agent.restart()
    agent.step(10 * MINUTE)
    agent.set_clock(-step)
    assert minute_rows_after(agent, 35) > 0
    assert minute_rows_after(agent, 1) == 0


def test_a_first_start_in_1970_does_not_put_off_retention(stepped):
    agent = stepped(now=DAY)
    agent.step()
    agent.set_clock(NOON - DAY)
    serve(agent, 2)
    assert minute_rows_after(agent, 36) == 0


def test_the_clock_records_of_format_1_still_hold(stepped):
    agent = stepped()
    serve(agent, 1)
    agent.set_clock(2 * YEAR)
    records = {
        "believed_time": {"believed": NOON, "candidate": agent.now, "probation_left": 1.0},
        "clock_steps": {
            "former": [{"behind": 2 * YEAR, "since": 0, "used_at": agent.now}],
            "stepped_at": agent.now,
        },
    }
    with agent.engine.transaction():
        for key, record in records.items():
            agent.engine.ledger.kv.set(key, json.dumps(record).encode())
    agent.restart()
    agent.append(lines(60, agent.now - agent.stepped_by, status=500))
    agent.step()
    assert len(agent.alerts(kind="burn", severity="page")) == 1
    assert minute_rows_after(agent, 1) > 0


@any_step
def test_a_push_that_is_retried_across_a_step_counts_once(stepped, step):
    agent = stepped()

    def is_duplicate():
        reply = agent.http.post("/v1/requests", content=line(), headers={"idempotency-key": "a"})
        return reply.json()["duplicate"]

    assert not is_duplicate()
    agent.set_clock(step)
    agent.step(2 * MINUTE)
    assert is_duplicate()
    agent.step(9 * MINUTE)
    assert not is_duplicate()


@far_step
def test_a_half_written_line_in_a_rotated_log_goes_on_waiting(stepped, step):
    agent = stepped()
    whole = line(agent.now)
    agent.append(whole + whole[:30])
    agent.step()
    agent.log = agent.log.rename(agent.log.with_suffix(".log.1"))
    agent.step()
    agent.set_clock(step)
    agent.step()
    agent.append(whole[30:])
    agent.step()
    assert agent.metrics().sum("inferslo_requests_total") == 2


@far_step
def test_hardware_is_charged_for_the_time_that_really_passed(stepped, step):
    agent = stepped("cost: {hardware: [{name: l4, usd_per_hour: 60}]}")
    for minutes, seconds in ((10, step), (20, -step), (30, 0)):
        serve(agent, 10)
        assert agent.metrics().sum("inferslo_hardware_cost_usd_total") == pytest.approx(minutes, abs=0.5)
        agent.append(line(agent.now))
        agent.set_clock(seconds)
        agent.append(line(agent.now))
        agent.step(0)


@pytest.mark.parametrize("step", [DAY, -DAY, 2 * YEAR])
@pytest.mark.parametrize("hours", [0, 2])
def test_spend_thresholds_are_neither_repeated_nor_lost(stepped, step, hours):
    agent = stepped(
        "spend: [{name: daily, limit: $10, period: day, burn: off, forecast: off}]\n"
        "alerting: {no_data: {severity: off}}"
    )
    agent.append(line(agent.now, cost_usd=11))
    agent.step(10)
    agent.set_clock(step)
    agent.step(10)
    assert [alert["trigger"] for alert in agent.alerts(kind="spend")] == ["100%"]
    agent.step(hours * HOUR)
    agent.set_clock(-step)
    agent.step(10)
    agent.step(HOUR)
    assert [alert["trigger"] for alert in agent.alerts(kind="spend")] == ["100%"]
    assert history(agent) == [("spend", "100%")] * (2 if hours else 1)


@far_step
def test_an_operators_override_lasts_as_long_as_it_was_meant_to(stepped, step):
    agent = stepped("advice: {actions: [disable_streaming]}")
    asked = {"action": "disable_streaming", "duration": "30m"}
    agent.http.post("/v1/advice/force", json=asked).raise_for_status()
    agent.set_clock(step)
    for minutes, left in ((29, 1), (2, 0)):
        agent.step(minutes * MINUTE)
        assert len(agent.get("/v1/advice").json()["advice"]) == left


@far_step
def test_a_gpu_fault_pages_for_its_usual_hour(stepped, tmp_path, monkeypatch, step):
    driver = FakeDriver(tmp_path / "driver")
    for name, value in driver.environment.items():
        monkeypatch.setenv(name, value)
    agent = stepped("advice: off\ntelemetry: {host: off}")

    def pages_after(minutes):
        agent.step(minutes * MINUTE / 2)
        agent.parts.sampler.step()
        agent.now += minutes * MINUTE / 2
        agent.parts.sampler.step()
        agent.step(0)
        return len(agent.alerts(kind="gpu_fault"))

    try:
        assert pages_after(1) == 0
        for seconds in (step, -step):
            driver.raise_xids(62)
            assert pages_after(1) == 1
            agent.set_clock(seconds)
            assert [pages_after(1), pages_after(50), pages_after(15)] == [1, 1, 0]
    finally:
        agent.parts.sampler.stop()


@far_step
def test_probes_keep_their_pace_and_earlier_work_does_not_excuse_a_hang(stepped, step):
    with model_endpoint() as server:
        agent = stepped(f"probes: [{{url: '{server.url}', interval: 30s, timeout: 100ms}}]")
        server.answers["/metrics"] = (404, "")

        def probe(times):
            for _ in range(times):
                agent.feature(Prober).step()
                agent.step(15)

        agent.append(line(agent.now, output_tokens=5))
        probe(2)
        agent.set_clock(step)
        agent.step(0)
        server.answers["/v1/chat/completions"] = STALL
        probe(8)
        assert agent.metrics().sum("inferslo_probes_total") == 5
        assert len(agent.alerts(kind="hung", severity="page")) == 1


@far_step
def test_alertmanager_is_told_times_by_its_own_clock(step, monkeypatch):
    key, ours, told = AlertKey("burn", "page"), [NOON], []
    alerts = [Alert(key, NOON, None, "first")]

    def answer(request):
        (alert,) = json.loads(request.content)
        times = (datetime.fromisoformat(alert[name]).timestamp() for name in ("startsAt", "endsAt"))
        told.append((alert["annotations"]["summary"], *times))
        return httpx.Response(
            200, headers={"date": formatdate(NOON, usegmt=True)}, stream=httpx.ByteStream(b"")
        )

    def send(client):
        notices = [Notice("", alert, announced=True) for alert in alerts]
        assert instance.post(client, instance.requests(notices)).word == "sent"

    monkeypatch.setattr("time.time", lambda: ours[0])
    instance = Alertmanager("a", "http://127.0.0.1", Announcer(Config(), "a"))
    with httpx.Client(transport=httpx.MockTransport(answer)) as client:
        send(client)
        ours[0] = wrong = NOON + step
        send(client)
        alerts[:] = [Alert(key, wrong, None, "second"), Alert(key, NOON, max(wrong, NOON), "first")]
        send(client)
        alerts[:] = [alerts[1], Alert(key, wrong, wrong + 60, "second")]
        send(client)
    assert [summary for summary, _, _ in told] == ["first", "first", "second", "second"]
    assert all(start <= min(end, NOON + 5) for _, start, end in told)
    assert [end - NOON for _, _, end in told[:3]] == pytest.approx([VALID_SECONDS] * 3, abs=5)
    assert told[3][2] <= NOON + 5
