"""Sentry, or a server that speaks its protocol.

The SDK makes the envelopes, and the queue posts them: the SDK's own transport forgets an event
at the first outage or rate limit.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import httpx
import sentry_sdk
from sentry_sdk.envelope import Envelope
from sentry_sdk.transport import Transport
from sentry_sdk.types import Event
from sentry_sdk.utils import Dsn

from inferslo import __version__
from inferslo.errors import UsageError
from inferslo.exporters.notifiers import wording
from inferslo.exporters.notifiers.receiver import Pace, Receiver
from inferslo.ledger.outbox import Notice
from inferslo.units import MINUTE, printable

_LEVELS = {"PAGE": "error", "TICKET": "warning"}
_MAX_TAG_BYTES, _MAX_MESSAGE_BYTES = 200, 8192  # Sentry's limits.
_OUR_CATEGORIES = {"", "default", "error"}


class _CapturingTransport(Transport):
    envelope: Envelope

    def capture_envelope(self, envelope: Envelope) -> None:
        self.envelope = envelope


class Sentry(Receiver):
    PACE = Pace(gap_seconds=0.05, burst=60, refill_seconds=2)
    ADVICE = "check that dsn is the project's current DSN"

    def destination(self) -> Sequence[str]:
        dsn = self._dsn()
        self.url(dsn.to_auth().get_api_url())
        return [dsn.netloc, dsn.project_id, dsn.public_key]

    def requests(self, notices: Sequence[Notice]) -> Iterator[httpx.Request]:
        # An event for the end of an alert would reopen an issue that someone has resolved.
        for notice in (notice for notice in notices if not notice.announced):
            auth = self._dsn().to_auth(f"sentry.python/{sentry_sdk.VERSION}")
            envelope = self._envelope(notice)
            if self.settings.url is not None:  # A tunnel learns the project from the envelope.
                envelope.headers["dsn"] = self.secret("dsn")
            headers = {"content-type": "application/x-sentry-envelope", "x-sentry-auth": auth.to_header()}
            yield httpx.Request(
                "POST", self.url(auth.get_api_url()), content=envelope.serialize(), headers=headers
            )

    def wait_asked(self, response: httpx.Response) -> float:
        waits = [super().wait_asked(response)]
        for limit in response.headers.get("x-sentry-rate-limits", "").split(","):
            seconds, _, rest = limit.strip().partition(":")
            categories = rest.partition(":")[0].split(";")
            if seconds.replace(".", "", 1).isdecimal() and _OUR_CATEGORIES.intersection(categories):
                waits.append(float(seconds))
        return max(waits) or (MINUTE if response.status_code == 429 else 0)

    def _dsn(self) -> Dsn:
        try:
            return Dsn(self.secret("dsn"))
        except ValueError:
            raise UsageError(
                "dsn: this is not a DSN; copy https://KEY@HOST/PROJECT from the project's client keys"
            ) from None

    @cached_property
    def _client(self) -> sentry_sdk.Client:
        """A client that collects nothing by itself, and that no SENTRY_* variable can redirect."""
        return sentry_sdk.Client(
            dsn="",
            transport=_CapturingTransport(),
            release=f"inferslo@{__version__}",
            environment=self.settings.environment,
            server_name=self.announcer.instance,
            in_app_include=["inferslo"],
            default_integrations=False,
            auto_enabling_integrations=False,
            auto_session_tracking=False,
            enable_backpressure_handling=False,
            attach_stacktrace=False,
            spotlight=False,
            debug=False,
            max_request_body_size="never",
            max_breadcrumbs=0,
            data_collection={
                "stack_frame_variables": False,
                "http_bodies": [],
                "user_info": False,
                "gen_ai": {"inputs": False, "outputs": False},
            },
        )

    def _envelope(self, notice: Notice) -> Envelope:
        event, config = notice.event or self._alert_event(notice), self.announcer.config
        tags = {**config.alerting.labels, **event["tags"], "service": config.service}
        complete = {
            **event,
            "event_id": notice.id,
            "fingerprint": [config.service, *event["fingerprint"]],
            "tags": {
                name[:32]: wording.clip(printable(text), _MAX_TAG_BYTES)
                for name, text in tags.items()
                if text
            },
        }
        self._client.capture_event(cast(Event, complete))
        return cast(_CapturingTransport, self._client.transport).envelope

    def _alert_event(self, notice: Notice) -> dict[str, Any]:
        alert, announcer = wording.alert_of(notice), self.announcer
        key = alert.key
        return {
            "timestamp": alert.started_at,
            "level": _LEVELS.get(wording.state(notice), "info"),
            "logger": "inferslo.alerts",
            "message": wording.clip(wording.headline(notice, announcer), _MAX_MESSAGE_BYTES),
            # Sentry would read a group's `{{ default }}` as an instruction.
            "fingerprint": ["alert", key.kind, key.severity, wording.digest(key.subject)],
            "tags": announcer.labels(key),
            "extra": {**wording.details(alert), **wording.links(announcer, key.kind)},
        }
