"""The Prometheus text pages of model servers and of dcgm-exporter. Nothing is fetched."""

from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from fuzz.promises import check_samples
from inferslo.collector.telemetry.dcgm import Dcgm
from inferslo.collector.telemetry.endpoint import Endpoint
from inferslo.collector.telemetry.servers import ServerGauges
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.servers import Server

_PAGES = Path(__file__).parents[1] / "tests/collector/telemetry/server_pages"
_URL = "http://127.0.0.1/metrics"
_DCGM = ("GPU_UTIL", "FB_USED", "FB_FREE", "FB_TOTAL", "XID_ERRORS", "CLOCK_THROTTLE_REASONS")


def check(data):
    with patch.object(Endpoint, "fetch", lambda _: data), suppress(TelemetryError):
        source = Dcgm(_URL, 10) if b"DCGM" in data else ServerGauges(Server(url=_URL))
        check_samples(source.read(1.0))


def seeds():
    yield from (page.read_bytes() for page in sorted(_PAGES.glob("*.txt")))
    for labels in ('gpu="0",UUID="GPU-1",modelName="H100"', 'UUID="GPU-1",GPU_I_ID="3",GPU_I_PROFILE="1g"'):
        yield "".join(f"DCGM_FI_DEV_{field}{{{labels}}} 64\n" for field in _DCGM).encode()
