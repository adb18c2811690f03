# Routes inferslo's alerts by severity. The receivers send nothing until you fill them in.
route:
  receiver: tickets
  group_by: [alertname, service, objective]
  repeat_interval: 24h
  routes:
    - matchers: ['severity="page"']
      receiver: pages
      group_wait: 10s
      repeat_interval: 4h

receivers:
  - name: pages
    # pagerduty_configs:
    #   - routing_key_file: /run/secrets/pagerduty
  - name: tickets
    # slack_configs:
    #   - api_url_file: /run/secrets/slack
    #     send_resolved: true
