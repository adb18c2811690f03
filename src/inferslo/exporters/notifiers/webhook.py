"""Any HTTP endpoint: one JSON event a request, signed by the Standard Webhooks scheme."""

import base64
import hmac
import json
import time
from collections.abc import Iterator, Sequence

import httpx

from inferslo.errors import UsageError
from inferslo.exporters.notifiers import wording
from inferslo.exporters.notifiers.receiver import Pace, Receiver
from inferslo.ledger.outbox import Notice
from inferslo.units import rfc3339

VERSION = 1
"""Of the body. Keys may be added within a version."""

_PREFIX = "whsec_"


class Webhook(Receiver):
    PACE = Pace(gap_seconds=0.05)
    ADVICE = "check the url, and that the receiver has the same signing_secret"

    def destination(self) -> Sequence[str]:
        self._key()
        return [self.url()]

    def requests(self, notices: Sequence[Notice]) -> Iterator[httpx.Request]:
        for notice in notices:
            event = self._event(notice)
            body = json.dumps(event, separators=(",", ":")).encode()
            sent_at = int(time.time())
            signature = hmac.digest(self._key(), f"{event['id']}.{sent_at}.".encode() + body, "sha256")
            headers = {
                "content-type": "application/json",
                "webhook-id": str(event["id"]),
                "webhook-timestamp": str(sent_at),
                "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
            }
            yield httpx.Request("POST", self.url(), content=body, headers=headers)

    def _event(self, notice: Notice) -> dict[str, object]:
        alert, announcer = wording.alert_of(notice), self.announcer
        change = "firing" if alert.ended_at is None else "resolved"
        links = wording.links(announcer, alert.key.kind)
        return {
            "version": VERSION,
            "id": f"{notice.id}-{change}",
            "type": "test" if alert.key.kind == wording.TEST else f"alert.{change}",
            "timestamp": rfc3339(alert.ended_at or alert.started_at),
            "data": {
                "episode_id": notice.id,
                "service": announcer.config.service,
                "instance": announcer.instance,
                **alert.as_json(),
                "missed": wording.is_missed(notice),
                "labels": announcer.labels(alert.key),
                "runbook_url": links.get("Runbook"),
                "status_url": links["Status"],
            },
        }

    def _key(self) -> bytes:
        secret = self.secret("signing_secret")
        if not secret.startswith(_PREFIX):
            return secret.encode()
        try:
            text = secret.removeprefix(_PREFIX).rstrip("=")
            key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            key = b""
        if not key:
            raise UsageError(
                f"signing_secret: what follows {_PREFIX} is not base64; "
                f"make a secret with `echo {_PREFIX}$(openssl rand -base64 32)`"
            )
        return key
