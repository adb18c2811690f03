# Envoy or Istio, with the default access line or with JSON. JSON needs the keys start_time, method,
# path, response_code, response_flags, duration and bytes_sent, which tells a frozen stream from a cancel.
#
# It logs no model, tokens or TTFT.

service: envoy
sources:
  - path: /var/log/envoy/access.log*
    format: envoy
objectives:
  - name: availability
    kind: availability
    target: 99.9%
    match: {route: /v1/*}  # Leaves out whatever else the proxy serves.
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
    match: {route: /v1/*}
