"""What an operator should know about the configured probes before they run."""

import math
from collections.abc import Iterator

from inferslo.config.probes import Probe
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.units import DAY, format_duration

SKIPPING_FORMATS = ("nginx", "ingress-nginx", "envoy", "envoy-ai-gateway", "alb")
"""The formats whose readers leave out requests with a probe's User-Agent."""

_BYTES_PER_TOKEN = 3
_TEMPLATE_TOKENS = 40  # A chat template with a default system prompt adds about 30.


def estimated_tokens(probe: Probe) -> int:
    """Return what one probe may cost, for as long as the endpoint has not said."""
    if probe.kind == "http":
        return 0
    size = len((probe.prompt + (probe.body or "")).encode(errors="replace"))
    return math.ceil(size / _BYTES_PER_TOKEN) + _TEMPLATE_TOKENS + probe.max_tokens


def in_logs(probe: Probe, config: Config) -> bool:
    if probe.in_logs is not None:
        return probe.in_logs
    # Without sources, requests are pushed, and nothing says what their sender leaves out.
    if not config.sources or "user-agent" in probe.headers:
        return True
    return any(source.format not in SKIPPING_FORMATS for source in config.sources)


def warnings(config: Config) -> Iterator[str]:
    for probe in config.probes:
        name, daily = f"probe {probe.label}", DAY / probe.interval
        if probe.in_logs is None and config.sources and in_logs(probe, config):
            yield (
                f"{name}: a server's log cannot always tell probes from real requests, so up to {daily:,.0f} "
                "a day may count as real; inferslo_probe_traffic_ratio gives their share. "
                "Set `in_logs: true` to accept that, or `in_logs: false` if the logs leave them out."
            )
        if (needed := daily * estimated_tokens(probe)) > probe.daily_token_cap:
            yield (
                f"{name}: its daily token cap may last only "
                f"{format_duration(DAY * probe.daily_token_cap / needed)}, and then it pauses until midnight "
                f"UTC. Raise daily_token_cap to {needed:,.0f}, or lengthen the interval."
            )
        if probe.key is not None:
            try:
                probe.key.reveal()
            except UsageError as error:
                yield f"{name}: {error}"
