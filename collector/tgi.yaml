# Text Generation Inference. Text, coloured text and --json-output all work:
#
#   text-generation-launcher --model-id MODEL >> /var/log/tgi/tgi.log 2>&1
#
# It logs no TTFT, and no duration for failures.

service: tgi
sources:
  - path: /var/log/tgi/tgi.log*
    format: tgi
    labels: {model: llama-3.1-8b}  # The log does not name the model.
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
  - name: queueing
    kind: latency
    target: 95%
    limits: {queue_wait: 1s}
