"""Whether spans are sent, and where, from `traces:` and the standard OTEL_* variables. It loads no SDK."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from inferslo.config.base import HttpUrl
from inferslo.config.traces import Traces
from inferslo.errors import UsageError

_PATH = "/v1/traces"
# The Python SDK writes no JSON, and every OTLP/HTTP server takes protobuf at the same address.
_IS_GRPC = {"grpc": True, "http/protobuf": False, "http/json": False}


@dataclass(frozen=True, slots=True)
class Destination:
    url: str = field(repr=False)
    grpc: bool

    @property
    def address(self) -> str:
        """The host and port, which unlike the whole URL hold no credential."""
        return urlsplit(self.url if "://" in self.url else f"//{self.url}").netloc.rpartition("@")[2]


def find_destination(settings: Traces, environ: Mapping[str, str]) -> Destination | None:
    """Return None if traces are off. The configuration file comes before the environment."""

    def word(name: str, default: str = "") -> str:
        return environ.get(name, "").strip().lower() or default

    exporters = [name.strip() for name in word("OTEL_TRACES_EXPORTER", "otlp").split(",")]
    if word("OTEL_SDK_DISABLED") == "true" or "otlp" not in exporters:
        return None
    variable = _in_force("ENDPOINT", environ)
    url = settings.endpoint or environ.get(variable, "").strip()
    if not url or word("OTEL_TRACES_SAMPLER") == "always_off":
        return None
    protocol_variable = _in_force("PROTOCOL", environ)
    # vLLM's manual writes grpc://, and a sidecar may share its variables. 4317 is OTLP's port for gRPC.
    usual = "grpc" if url.startswith("grpc://") or url.rstrip("/").endswith(":4317") else "http/protobuf"
    grpc = _IS_GRPC.get(settings.protocol or word(protocol_variable, usual))
    if grpc is None:
        raise UsageError(f"{protocol_variable} names no OTLP protocol; set it to http/protobuf or grpc")
    try:
        TypeAdapter(HttpUrl).validate_python("http://" + url.split("://", 1)[-1] if grpc else url)
    except ValidationError:
        raise UsageError(f"{variable} is not a URL; write it as in http://localhost:4318") from None
    parts = urlsplit(url)
    is_base = not parts.path.strip("/") if settings.endpoint else "_TRACES_" not in variable
    if is_base and not grpc:
        url = parts._replace(path=parts.path.rstrip("/") + _PATH).geturl()
    return Destination(url, grpc)


def headers_text(environ: Mapping[str, str]) -> str:
    return environ.get(_in_force("HEADERS", environ), "")


def _in_force(setting: str, environ: Mapping[str, str]) -> str:
    """Return the variable for traces if it is set, and otherwise the one for all signals."""
    specific = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return specific if environ.get(specific, "").strip() else f"OTEL_EXPORTER_OTLP_{setting}"
