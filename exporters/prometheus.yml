# Prometheus pages from the rules here, so give the agents no Alertmanager or notifier of their own.
global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [rules/*.yml]  # From `inferslo rules`.

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: inferslo
    authorization: {credentials_file: /run/inferslo/read-token}  # Compose puts it here.
    static_configs:
      - targets: ["inferslo:9821"]
