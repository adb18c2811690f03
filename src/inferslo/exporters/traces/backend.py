"""Sends spans through the SDK's exporters, and says whether they really arrived."""

import logging
import os
from collections.abc import Mapping, Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.util.re import parse_env_headers

from inferslo.config.secrets import Secret
from inferslo.errors import UsageError
from inferslo.exporters.traces.destination import Destination, headers_text

log = logging.getLogger(__name__)


class Backend:
    """The SDK reports success for a redirect, and for a reply that rejects spans. This does not."""

    def __init__(
        self, destination: Destination, secrets: Mapping[str, Secret], *, patient: bool = False
    ) -> None:
        """Raise UsageError for a secret that cannot be read. If `patient`, leave it to `send` to say so."""
        # The SDK logs every retry, and quotes replies, URLs and malformed headers, credentials included.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL + 1)
        self.address = destination.address
        self._destination, self._secrets = destination, secrets
        self._standard_headers = _standard_headers()
        self._problem: str | None = None
        self._headers = {} if patient else self._read_headers()
        self._exporter = self._connect()

    def send(self, spans: Sequence[ReadableSpan]) -> str | None:
        """Return None if every span was accepted, and otherwise why not. It blocks while the SDK retries."""
        try:
            if (headers := self._read_headers()) != self._headers:
                stale, self._headers = self._exporter, headers
                self._exporter = self._connect()
                stale.shutdown()
        except UsageError as error:
            return str(error)
        self._problem = None
        if self._exporter.export(spans) is SpanExportResult.SUCCESS:
            return self._problem
        return self._problem or "the export failed"

    def close(self) -> None:
        """Also ends the retries of a `send` in another thread."""
        self._exporter.shutdown()

    def _read_headers(self) -> dict[str, str]:
        return {**self._standard_headers, **{name: secret.reveal() for name, secret in self._secrets.items()}}

    def _connect(self) -> SpanExporter:
        if self._destination.grpc:
            from inferslo.exporters.traces.over_grpc import connect
        else:
            from inferslo.exporters.traces.over_http import connect
        try:
            return connect(self._destination.url, self._headers, self._on_reply)
        except Exception as error:
            raise UsageError(
                f"cannot set up the trace exporter ({type(error).__name__}); "
                "check the compression, timeout and certificates in the OTEL_EXPORTER_OTLP_* variables"
            ) from None

    def _on_reply(self, reply: ExportTraceServiceResponse | str) -> None:
        if isinstance(reply, str):
            self._problem = reply
        else:
            # It does not say which, so none of them can be linked to.
            self._problem = "it rejected some spans" if reply.partial_success.rejected_spans else None


def _standard_headers() -> Mapping[str, str]:
    items = [item for item in headers_text(os.environ).split(",") if item.strip()]
    parsed = [parse_env_headers(item, liberal=True) for item in items]
    if not all(parsed):
        log.warning("part of OTEL_EXPORTER_OTLP_HEADERS is ignored; write it as name=value,name=value")
    return {name: value for headers in parsed for name, value in headers.items()}
