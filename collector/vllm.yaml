# vLLM's access lines give availability alone. For speed, it sends spans:
#
#   OTEL_EXPORTER_OTLP_TRACES_INSECURE=true vllm serve MODEL --otlp-traces-endpoint grpc://127.0.0.1:4317
#
# It sends a span only for a request that finishes, so spans measure speed and never show a failure.
# For availability, use the middleware in place of the spans (with both, each request counts twice):
#
#   INFERSLO_DESTINATION=http://127.0.0.1:9821 vllm serve MODEL --middleware inferslo.instrument.Middleware
#
# If the agent has a token, the middleware sends INFERSLO_TOKEN, and spans need
#
#   OTEL_EXPORTER_OTLP_TRACES_HEADERS="authorization=Bearer%20$INFERSLO_TOKEN"

service: vllm
otlp:
  grpc_listen: 127.0.0.1:4317
  labels: {model: llama-3.1-8b}  # The spans do not name the model.
servers:
  - http://127.0.0.1:8000  # Its own gauges, such as the queue's length.
objectives:
  - name: first-token
    kind: latency
    target: 95%
    limits: {ttft: 800ms}
  - name: decoding
    kind: latency
    target: 95%
    limits: {tpot: 50ms}  # For each output token after the first.
  # With the middleware:
  # - {name: availability, kind: availability, target: 99.9%}
