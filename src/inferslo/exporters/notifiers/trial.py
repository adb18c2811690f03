"""`inferslo check --notify`: one labelled test for every notifier and every Alertmanager."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from inferslo.exporters.announcement import Announcer
from inferslo.exporters.notifiers.receiver import BaseReceiver, Result, new_client
from inferslo.exporters.notifiers.registry import receivers
from inferslo.exporters.notifiers.wording import TEST
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey

_SUMMARY = "This is a test, sent by `inferslo check --notify`. Nothing is wrong."


def send_tests(announcer: Announcer) -> Iterator[tuple[str, Result]]:
    """Try each receiver once, all at the same time, and yield its name and result."""
    tried = receivers(announcer)
    with new_client() as client, ThreadPoolExecutor(len(tried) or 1) as pool:
        results = [pool.submit(one.post, client, one.trial(_notice(one))) for one in tried]
        for receiver, result in zip(tried, results, strict=True):
            yield receiver.name, result.result()


def _notice(receiver: BaseReceiver) -> Notice:
    pages = "page" in receiver.severities and receiver.kind != "alertmanager"
    unique = uuid.uuid4().hex
    alert = Alert(AlertKey(TEST, "page" if pages else "ticket"), time.time(), None, _SUMMARY)
    return Notice(unique, alert, unique)
