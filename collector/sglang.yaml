# SGLang logs no request unless asked to. Level 0 keeps prompts out of the log:
#
#   python -m sglang.launch_server --model-path MODEL --enable-metrics \
#     --log-requests --log-requests-format json --log-requests-level 0 --log-requests-target /var/log/sglang
#
# The files of --export-metrics-to-file work too. Read one or the other, or each request counts twice.

service: sglang
sources:
  - path: /var/log/sglang/*.log*
    format: sglang
    labels: {model: llama-3.1-8b}  # The log does not name the model.
    # timezone: Europe/Berlin  # Its times carry no zone: name the server's if it is not this machine's.
    # statuses: {unfinished: cancelled}  # By default a timeout, although its caller may have stopped it.
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: first-token
    kind: latency
    target: 95%
    limits: {ttft: 800ms}
  - name: decoding
    kind: latency
    target: 95%
    limits: {tpot: 50ms}  # For each output token after the first.
