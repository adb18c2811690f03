"""Envoy AI Gateway's access log: Envoy's JSON, with the keys that its documentation suggests."""

from typing import Any

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.formats.servers.common import Row
from inferslo.collector.formats.servers.envoy import Entry, Envoy
from inferslo.collector.formats.servers.objects import Picker


class _Entry(Entry, gc=False):
    asked_model: Any = msgspec.field(name="gen_ai.request.model", default=None)
    served_model: Any = msgspec.field(name="gen_ai.response.model", default=None)
    backend: Any = msgspec.field(name="gen_ai.provider.name", default=None)
    input_tokens: Any = msgspec.field(name="gen_ai.usage.input_tokens", default=None)
    output_tokens: Any = msgspec.field(name="gen_ai.usage.output_tokens", default=None)
    token_latency_ttft: Any = None
    genai_model_name: Any = None
    genai_tokens_input: Any = None
    genai_tokens_output: Any = None

    def inference(self) -> Row:
        # A failure has only the model that was asked for, and must count under the same name as a success.
        model = self.served_model if self.asked_model in (None, "-") else self.asked_model
        # The backend is written as namespace/name/route/...
        backend = self.backend.split("/")[:2][-1] if type(self.backend) is str else None
        return (
            model or self.genai_model_name,
            backend,
            self.genai_tokens_input if self.input_tokens is None else self.input_tokens,
            self.genai_tokens_output if self.output_tokens is None else self.output_tokens,
            self.token_latency_ttft,
        )


class EnvoyAiGateway(Envoy):
    name = "envoy-ai-gateway"
    notes = (
        "Tokens are logged only when the route sets llmRequestCosts. With those, finished streams also have "
        'TTFT: add token_latency_ttft: "%DYNAMIC_METADATA(io.envoy.ai_gateway:token_latency_ttft)%".',
        "There is no queue wait. An error that a provider sends inside a stream shows as 200.",
    )
    columns = (*Envoy.columns, "model", "provider", "input_tokens", "output_tokens", "ttft_ms")
    origins = {  # noqa: RUF012
        **Envoy.origins,
        "model": "gen_ai.request.model",
        "provider": "gen_ai.provider.name",
        "input_tokens": "gen_ai.usage.input_tokens",
        "output_tokens": "gen_ai.usage.output_tokens",
        "ttft": "token_latency_ttft",
    }
    picker = Picker(_Entry)

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        entry = cls.picker.pick(line) if '"gen_ai.' in line or '"genai_' in line else None
        return entry is not None and entry.response_code is not None and entry.start_time is not None
