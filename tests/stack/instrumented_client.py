"""Run in an instrumentation's own environment: calls a server through the openai SDK and prints what it saw.

Arguments: the instrumentation, the server's URL, the agent's URL, and a folder for scratch files.
"""

import importlib
import json
import sys
from pathlib import Path

import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODULES = {
    "otel-openai": "opentelemetry.instrumentation.openai_v2",
    "openllmetry": "opentelemetry.instrumentation.openai",
    "openinference": "openinference.instrumentation.openai",
}


def instrument(name, agent, folder):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{agent}/v1/traces")))
    trace.set_tracer_provider(provider)
    if name == "openlit":
        (prices := Path(folder, "prices.json")).write_text("{}")  # Or it would fetch some.
        openlit = importlib.import_module("openlit")
        openlit.init(otlp_endpoint=agent, pricing_json=str(prices), disable_metrics=True)
    else:
        importlib.import_module(MODULES[name]).OpenAIInstrumentor().instrument()
    return provider


def call(server, fault):
    client = openai.OpenAI(base_url=f"{server}/{fault}/v1", api_key="none", max_retries=0, timeout=2)
    request = {"model": "smol", "messages": [{"role": "user", "content": "MARKER-5c1e"}]}
    try:
        if fault.startswith("stream"):
            list(
                client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
            )
        else:
            client.chat.completions.create(**request)
    except openai.BadRequestError:
        return "invalid"
    except Exception:
        return "failed"
    return "ok"


if __name__ == "__main__":
    name, server, agent, folder, *faults = sys.argv[1:]
    provider = instrument(name, agent, folder)
    print(json.dumps([call(server, fault) for fault in faults]))
    provider.shutdown()
