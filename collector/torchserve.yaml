# TorchServe's access log. Its console output works too.
#
# Calls over gRPC are not counted.

service: torchserve
sources:
  - path: /home/model-server/logs/access_log*
    format: torchserve
    # timezone: Europe/Berlin  # Its times carry no zone: name the server's if it is not this machine's.
    # statuses: {503: overloaded}  # By default an error, since a handler that raises gives 503.
objectives:
  - name: availability
    kind: availability
    target: 99.9%
    group_by: [model]
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 500ms}
    group_by: [model]
