# A Grafana alert that asks the agent for advice when requests queue up, before any budget suffers much.
apiVersion: 1

contactPoints:
  - name: inferslo
    receivers:
      - uid: inferslo-advice
        type: webhook
        settings:
          url: http://inferslo:9821/v1/webhook
          httpMethod: POST
          authorization_scheme: Bearer
          authorization_credentials: $GF_INFERSLO_TOKEN  # The agent's token, in Grafana's environment.

groups:
  - name: inferslo
    folder: inferslo
    interval: 30s
    rules:
      - uid: inferslo-queueing
        title: Requests are queueing
        condition: B
        for: 1m
        noDataState: OK
        execErrState: OK
        labels: {inferslo_cause: queueing}
        annotations: {summary: Over a quarter of requests wait more than a second to be scheduled.}
        notification_settings: {receiver: inferslo, repeat_interval: 10m}
        data:
          - refId: A
            datasourceUid: prometheus
            relativeTimeRange: {from: 600, to: 0}
            model:
              refId: A
              instant: true
              expr: histogram_quantile(0.75, sum by (le) (rate(inferslo_queue_wait_seconds_bucket[2m]))) >= 0
          - refId: B
            datasourceUid: __expr__
            model:
              refId: B
              type: threshold
              expression: A
              conditions: [{evaluator: {type: gt, params: [1]}}]
