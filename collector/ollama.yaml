# Ollama writes its access lines to standard output:
#
#   ollama serve >> /var/log/ollama/ollama.log 2>&1
#
# It logs no model, tokens or TTFT. A cancelled request shows as 500, or as 200 if it streamed.

service: ollama
sources:
  - path: /var/log/ollama/ollama.log*
    format: ollama
    # timezone: Europe/Berlin  # Its times carry no zone: name the server's if it is not this machine's.
objectives:
  - name: availability
    kind: availability
    target: 99%  # Looser than usual, since some cancels count as errors.
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
    match: {route: [/api/chat, /api/generate, /v1/chat/completions, /v1/completions]}
