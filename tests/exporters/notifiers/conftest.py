import time

import pytest

from inferslo.agent.parts.notifying import Notifiers
from inferslo.agent.protocols import AlertSource
from inferslo.slo.alerts import AlertKey, Condition
from tests.support.receivers import Receivers


class Scene(AlertSource):
    """The real agent with its notifiers, and alerts that the test starts and ends."""

    def __init__(self, stepped):
        self._stepped, self.agent, self.wrong = stepped, None, {}
        self.to = Receivers(lambda: self.agent.now if self.agent else time.monotonic())

    def run(self, *entries, config=None):
        """Start, or start again as after kill -9: nothing is told that the old agent has gone."""
        config = config or self.to.config(*entries)
        if self.agent:
            self.agent.restart(config)
        else:
            self.agent = self._stepped(config)
        self.agent.add(self)

    def conditions(self, now, open_keys):
        return self.wrong.values()

    def fire(self, *routes, severity="page", summary="9 of 100 requests failed", details=None):
        for route in routes or ["/chat"]:
            key = AlertKey("burn", severity, "availability", (("route", route),))
            self.wrong[key] = Condition(key, f"{route}: {summary}", details or {"burn_rate": "90"})
        self.agent.step()

    def clear(self, after=1):
        self.wrong.clear()
        self.agent.step(after)

    def deliver(self, seconds=30):
        """Let the couriers work, moving the clock whenever all of them wait."""
        end = self.agent.now + seconds
        couriers = self.agent.feature(Notifiers).couriers.values()
        while waits := [w for one in couriers if (w := one.step(lambda: self.agent.now)) is not None]:
            if self.agent.now + min(waits) > end:
                break
            self.agent.now += min(waits)
        self.agent.now = end
        assert not self.agent.engine.errors

    def metric(self, name, **labels):
        return self.agent.metrics().sum(f"inferslo_notifications_{name}", **labels)


@pytest.fixture
def scene(stepped, monkeypatch):
    made = Scene(stepped)
    for name, value in made.to.environment.items():
        monkeypatch.setenv(name, value)
    yield made
    made.to.close()
