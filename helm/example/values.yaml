replicas: 2
image: ollama/ollama:0.24.0

inferslo:
  mode: sidecar
  # With several replicas, the budget and the pages come from Prometheus.
  alertsFrom: rules
  monitor: {enabled: true}
  prometheusRule: {enabled: true}
  config:
    objectives:
      - {name: availability, kind: availability, target: 99.9%}
      - {name: latency, kind: latency, target: 95%, limits: {latency: 10s}}
