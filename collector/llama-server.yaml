# llama.cpp's server, at its default verbosity:
#
#   llama-server -m MODEL.gguf 2>> /var/log/llama/server.log
#
# It logs neither the time of day nor how long a request waited. Requests are dated as they are read,
# and one that may have waited for a slot has no latency, so this cannot show queueing.

service: llama-server
sources:
  - path: /var/log/llama/server.log*
    format: llama-server
    labels: {model: llama-3.1-8b}  # The log does not name the model.
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
