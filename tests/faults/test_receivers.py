"""Every receiver is out for an hour, while one incident comes and goes and another begins."""

import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer

import pytest

from inferslo.agent.parts.notifying import Notifiers
from inferslo.agent.parts.tracing import Tracing
from inferslo.exporters.traces import sender
from inferslo.units import MINUTE, rfc3339
from tests.exporters.notifiers.conftest import scene  # noqa: F401
from tests.support.processes import eventually
from tests.support.receivers import Service
from tests.support.traffic import lines

NOTIFIERS = ("slack", "pagerduty", "webhook", "sentry")
ROUTES = ("/ending", "/brief", "/lasting")
MAX_SPANS = 100


@contextmanager
def refusing(service):
    service.outage = (503, "busy")
    yield
    service.outage = None


@contextmanager
def hanging(service):
    service.outage = (504, "too late")
    service.answering.clear()
    service.arrived.clear()
    yield
    service.answering.set()


@contextmanager
def down(service):
    old = service._server
    service.close()
    yield
    service._server = ThreadingHTTPServer(old.server_address, old.RequestHandlerClass)
    threading.Thread(target=service._server.serve_forever, args=(0.01,), daemon=True).start()


class Outage:
    def __init__(self, scene, stack):  # noqa: F811
        self.alertmanager, self.otlp = Service(), Service()
        self.services = [self.alertmanager, self.otlp, *(getattr(scene.to, name) for name in NOTIFIERS)]
        stack.callback(self.alertmanager.close)
        stack.callback(self.otlp.close)
        scene.run(
            config=scene.to.config(*NOTIFIERS).replace(
                "alerting: {", f"alerting: {{alertmanager: ['{self.alertmanager.url}'], "
            )
            + f"traces: {{endpoint: '{self.otlp.url}'}}\nadvice: off\n"
            "objectives: [{name: up, kind: availability, target: 99.9%, group_by: [route]}]"
        )
        self.scene, self.agent = scene, scene.agent
        self.agent.feature(Tracing).start()
        stack.callback(self.agent.feature(Tracing).stop)
        self.couriers = self.agent.feature(Notifiers).couriers.values()

    def serve(self, minutes, *failing, deliver=True):
        for _ in range(minutes):
            for route in ROUTES:
                status = 500 if route in failing else 200
                self.agent.append(lines(20, self.agent.now, 30, route=route, status=status))
            self.agent.step(30 if deliver else MINUTE)
            if deliver:
                self.scene.deliver(30)

    def get_stuck(self):
        """Return a thread for each receiver, once each is waiting for its answer."""
        steps = [lambda one=one: one.step(lambda: self.agent.now) for one in self.couriers]
        threads = [threading.Thread(target=step) for step in steps]
        for thread in threads:
            thread.start()
        assert all(service.arrived.wait(30) for service in self.services)
        return threads

    def pages(self):
        return [alert["group"]["route"] for alert in self.agent.alerts(severity="page")]


@pytest.mark.parametrize("fault", [down, refusing, hanging])
def test_alerting_goes_on_and_afterwards_each_hears_what_is_true_once(scene, monkeypatch, caplog, fault):  # noqa: F811
    caplog.set_level("INFO", "inferslo")
    monkeypatch.setattr(sender, "MAX_WAITING", MAX_SPANS)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30" if fault is hanging else "0.2")
    with ExitStack() as stack:
        outage = Outage(scene, stack)
        agent, deliver = outage.agent, fault is not hanging
        outage.serve(2, "/ending")
        assert scene.to.pagerduty.actions == ["trigger"]

        with ExitStack() as faults:
            for service in outage.services:
                faults.enter_context(fault(service))
            outage.serve(5, "/ending", "/brief", deliver=deliver)
            stuck = [] if deliver else outage.get_stuck()
            assert outage.pages() == ["/ending", "/brief"]
            outage.serve(45, deliver=deliver)
            outage.serve(1, "/lasting", deliver=deliver)
            assert outage.pages() == ["/lasting"]
            outage.serve(9, "/lasting", deliver=deliver)

            scraped = agent.metrics()
            queued = [one.value for one in scraped.find("inferslo_notifications_queued")]
            assert len(queued) == len(NOTIFIERS) + 1
            assert all(1 <= count <= 30 for count in queued), queued
            assert sum(map(len, agent.engine.ledger.outbox.read().values())) <= sum(queued) + 5
            assert agent.feature(Tracing)._sender._count() <= MAX_SPANS
            assert scraped.sum("inferslo_trace_exports_total", result="queue_full") > 0
        for thread in stuck:
            thread.join()
        failures = agent.metrics().find("inferslo_notifications_total", result="failed")
        assert [one.value > 0 for one in failures] == [True] * 5
        assert caplog.text.count("cannot notify") == len(NOTIFIERS) + 1

        for service in outage.services:
            service.outage = None
        heard = {service: len(service.calls) for service in outage.services}
        outage.serve(6, "/lasting")

        def since(service):
            return [call for call in service.calls[heard[service] :] if call.status < 300]

        assert agent.metrics().sum("inferslo_notifications_queued") == 0
        pages = [one for one in since(outage.alertmanager)[0].json() if one["labels"]["severity"] == "page"]
        firing = [one["labels"] for one in pages if one["endsAt"] > rfc3339(time.time())]
        assert [(one["route"], one.get("missed")) for one in firing] == [
            ("/lasting", None),
            ("/brief", "true"),
        ]
        (still_open,) = (one for one in scene.to.pagerduty.open.values() if one["severity"] == "critical")
        assert "/lasting" in still_open["summary"]
        for name in NOTIFIERS:
            bodies = [call.body for call in since(getattr(scene.to, name))]
            assert len(set(bodies)) == len(bodies)
            assert any(b"/lasting" in body for body in bodies)
        (digest,) = since(scene.to.slack)
        assert digest.json()["text"] == "[1 PAGE, 1 RESOLVED, 1 ALREADY OVER] copilot"
        events = [call.json() for call in since(scene.to.webhook)]
        assert [(event["type"], event["data"]["group"]["route"]) for event in events] == [
            ("alert.firing", "/lasting"),
            ("alert.resolved", "/ending"),
            ("alert.resolved", "/brief"),
        ]
        assert caplog.text.count("notifications reach") == 5
        eventually(lambda: since(outage.otlp), "spans to arrive again")
