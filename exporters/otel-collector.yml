# An OpenTelemetry Collector that gives inferslo every span before your tracing backend's sampling.
# Budgets from sampled spans would be wrong, so put samplers in the second pipeline only.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "localhost:4317"}
      http: {endpoint: "localhost:4318"}

processors:
  batch: {timeout: 1s}

exporters:
  otlphttp/inferslo:
    endpoint: http://localhost:9821
    headers:  # An agent that has no token ignores this.
      Authorization: "Bearer ${env:INFERSLO_TOKEN:-none}"
    # tls: {ca_file: /etc/inferslo/ca.crt}  # With https:// and a private authority.
  otlp/backend:
    endpoint: ${env:TRACING_BACKEND}

service:
  pipelines:
    traces/inferslo: {receivers: [otlp], processors: [batch], exporters: [otlphttp/inferslo]}
    traces/backend: {receivers: [otlp], processors: [batch], exporters: [otlp/backend]}
