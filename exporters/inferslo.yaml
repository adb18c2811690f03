# The Compose file's agent and its Prometheus rules both come from this. The demo's service has this name.
service: simulated-demo
access:
  hosts: [localhost]  # Refuses a public name that a web page has pointed at this machine.
alerting:
  external_url: http://localhost:9821
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
