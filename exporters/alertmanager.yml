# Routes inferslo's alerts by severity. Pages and tickets go nowhere until you fill in their receivers.
route:
  receiver: tickets
  group_by: [alertname, service, objective]
  repeat_interval: 24h
  routes:
    # The fleet's pages also go to each agent, which then diagnoses and advises.
    - matchers: ['alertname=~"InfersloBurn|InfersloSpend"', 'severity="page"']
      receiver: advice
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 10m  # The agent forgets an alert that is not repeated within an hour.
      continue: true
    - matchers: ['severity="page"']
      receiver: pages
      group_wait: 10s
      repeat_interval: 4h

receivers:
  - name: advice
    webhook_configs:  # One for each agent.
      - url: http://inferslo:9821/v1/webhook
        send_resolved: true
        http_config:  # The agent's token, which Compose puts here. Remove this for an agent that has none.
          authorization: {credentials_file: /run/inferslo/token}
  - name: pages
    # pagerduty_configs:
    #   - routing_key_file: /run/secrets/pagerduty
  - name: tickets
    # slack_configs:
    #   - api_url_file: /run/secrets/slack
    #     send_resolved: true
