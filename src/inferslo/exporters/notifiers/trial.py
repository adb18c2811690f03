"""`inferslo check --notify`: one labelled test for every notifier and every Alertmanager."""

import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx

from inferslo.exporters.alertmanager import Alertmanager, payload
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.receiver import Endpoint, Result, new_client
from inferslo.exporters.notifiers.registry import receivers
from inferslo.exporters.notifiers.wording import TEST
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey, Severity
from inferslo.units import MINUTE

_SUMMARY = "This is a test, sent by `inferslo check --notify`. Nothing is wrong."


def send_tests(announcer: Announcer) -> Iterator[tuple[str, Result]]:
    """Try each receiver once, all at the same time, and yield its name and result."""
    trials: list[tuple[str, Endpoint, Iterable[httpx.Request]]] = []
    for receiver in receivers(announcer):
        alert = _alert("page" if "page" in receiver.settings.routed else "ticket")
        unique = uuid.uuid4().hex
        trials.append((receiver.name, receiver, receiver.trial(Notice(unique, alert, unique))))
    for url, name in announcer.config.alerting.alertmanagers().items():
        instance = _TriedAlertmanager(url, announcer, lambda _: (), time.time, name)
        trials.append((name, Endpoint(), instance.trial()))
    with new_client() as client, ThreadPoolExecutor(len(trials) or 1) as pool:
        results = [
            (name, pool.submit(endpoint.post, client, requests)) for name, endpoint, requests in trials
        ]
        for name, result in results:
            yield name, result.result()


class _TriedAlertmanager(Alertmanager):
    def trial(self) -> Iterator[httpx.Request]:
        # Resolved at once, it would not outlast the usual 30 s of `group_wait`, and no route would be tested.
        alert = _alert("ticket", lasting=MINUTE)
        (body,) = payload([alert], self._announcer, alert.started_at + MINUTE)
        yield httpx.Request("POST", self._endpoint(), json=[{**body, "annotations": {"summary": _SUMMARY}}])


def _alert(severity: Severity, lasting: float | None = None) -> Alert:
    now = time.time()
    return Alert(AlertKey(TEST, severity), now, lasting and now + lasting, _SUMMARY)
