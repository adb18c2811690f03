"""What telemetry adds to the diagnosis of one log, in which decode becomes four times slower."""

import pytest

from inferslo.catalogue import gpu, host
from inferslo.records import Sample
from inferslo.slo.alerts import AlertKey
from tests.support.plain_logs import ONSET, Watched, log, some

SLOW = log(some(1, tpot=0.08), seconds=1_200)


def series(spec, value, *labels):
    named = tuple(zip(spec.labels, labels, strict=True))
    return [Sample(ONSET + at, spec.name, named, value(at)) for at in range(-900, 1_200, 15)]


def quota(cgroup, throttled):
    periods = series(host.CGROUP_PERIODS, lambda at: 10 * (at + 900), cgroup)
    return periods + series(host.CGROUP_THROTTLED_PERIODS, throttled, cgroup)


def power_cap(capped, clock):
    return series(gpu.THROTTLE_REASON, capped, "u", "power_cap") + series(gpu.CLOCK, clock, "u", "sm")


READINGS = {
    "cap as ever": ("slow_decode", power_cap(lambda at: 1, lambda at: 1.4e9)),
    "cap that costs no speed": (
        "slow_decode",
        power_cap(lambda at: at > 0, lambda at: 1.4e9 - 3e7 * (at > 0)),
    ),
    "cap lowered": ("gpu_throttled", power_cap(lambda at: 1, lambda at: 1.4e9 - 9e8 * (at > 0))),
    "heat": ("gpu_throttled", series(gpu.THROTTLE_REASON, lambda at: at > 0, "u", "hardware_thermal")),
    "server's quota": ("cpu_throttled", quota("server", lambda at: 7 * max(at, 0))),
    "quota as ever": ("slow_decode", quota("server", lambda at: 3 * (at + 900))),
    "agent's quota": ("slow_decode", quota("agent", lambda at: 7 * max(at, 0))),
    "new XID": ("gpu_fault", series(gpu.XID_SEEN, lambda at: ONSET, "u", "79")),
    "old XID": ("slow_decode", series(gpu.XID_SEEN, lambda at: ONSET - 7_200, "u", "79")),
    "a program's XID": ("slow_decode", series(gpu.XID_SEEN, lambda at: ONSET, "u", "13")),
}


@pytest.mark.parametrize("name", READINGS)
def test_only_what_changed_in_the_server_is_a_cause(name):
    cause, telemetry = READINGS[name]
    assert Watched(SLOW, telemetry=telemetry).at(120)[0].cause == cause


@pytest.mark.parametrize("name", ["heat", "server's quota", "new XID"])
def test_the_cause_outlasts_the_recent_sample(name):
    cause, telemetry = READINGS[name]
    watched = Watched(SLOW, telemetry=telemetry)
    assert {watched.at(at)[0].cause for at in range(120, 1_200, 150)} == {cause}


def test_slowness_after_a_restart_that_does_not_fade_is_a_regression():
    watched = Watched(SLOW, telemetry=series(host.PROCESS_STARTED, lambda at: ONSET if at >= 0 else 0))
    assert watched.at(90)[0].cause == "cold_start"
    (finding,) = watched.at(360)
    assert finding.cause == "slow_decode"
    assert "restart 6 min ago and is not fading" in finding.summary


def test_a_hang_is_named_before_any_request_has_timed_out():
    assert [finding.cause for finding in Watched(SLOW).at(-60, [AlertKey("hung", "page")])] == ["hung"]
