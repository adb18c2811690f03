# ingress-nginx's default log, read on the controller's node.
#
# It logs no model, tokens or TTFT, and a stream that breaks after its headers shows as 200.

service: ingress-nginx
sources:
  - path: /var/log/pods/ingress-nginx_*/controller/*.log*
    format: ingress-nginx
objectives:
  - name: availability
    kind: availability
    target: 99.9%
    match: {route: /v1/*}  # Leaves out the cluster's other services.
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
    match: {route: /v1/*}
