# Example objectives. rules.yaml and prometheusrule.yaml are what `inferslo rules` makes of them.
service: support-copilot
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: latency                        # "p95 under 3 s"
    kind: latency
    target: 95%
    limits: {latency: 3s}
  - name: chat-goodput
    kind: goodput
    match: {route: /chat}
    group_by: [model]
    target: 99%
    window: month
    limits: {ttft: 800ms, tpot: 50ms}
    alerts: workbook
spend:
  - name: monthly
    limit: $2,000
    period: month
