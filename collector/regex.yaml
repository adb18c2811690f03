# Any other text log. The groups' names are the request line's, and this pattern reads:
#
#   2026-03-01T12:00:00Z served /predict model=ranker code=200 in 12.5 ms
#
# Lines that it does not match are ignored, so it must match failures too.

service: ranker
sources:
  - path: /var/log/app/server.log*
    # In single quotes, so that YAML leaves the backslashes alone.
    pattern: '^(?P<ts>\S+) served (?P<route>\S+) model=(?P<model>\S+) code=(?P<status>\d+) in (?P<latency_ms>\S+) ms'
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 100ms}
