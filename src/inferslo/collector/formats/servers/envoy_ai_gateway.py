"""Envoy AI Gateway's access log: Envoy's JSON, with the keys that its documentation suggests."""

from inferslo.collector.columns.builder import Builder
from inferslo.collector.formats.servers.envoy import Envoy, pick


class EnvoyAiGateway(Envoy):
    name = "envoy-ai-gateway"
    notes = (
        "Tokens are logged only when the route sets llmRequestCosts. With those, finished streams also have "
        'TTFT: add token_latency_ttft: "%DYNAMIC_METADATA(io.envoy.ai_gateway:token_latency_ttft)%".',
        "There is no queue wait. An error that a provider sends inside a stream shows as 200.",
    )

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        entry = pick(line) if '"gen_ai.' in line or '"genai_' in line else None
        return entry is not None and entry.response_code is not None and entry.start_time is not None
