# standalone: a Deployment of its own, which receives pushes and OTLP.
# sidecar: no workload; your chart includes the "inferslo.sidecar" template in its own pod.
mode: standalone

nameOverride: ""
fullnameOverride: ""

image:
  # No image is published. Build the project's Dockerfile and push it to your registry.
  repository: inferslo
  tag: ""  # The chart's appVersion by default.
  pullPolicy: IfNotPresent

# The agent's configuration file. The chart sets `listen`, `state` and `access`, and by default `service` (the
# release's name) and `sources` (the logs chosen below).
config: {}

# Who sends alerts, so that one incident pages once.
# agent: each agent, to config.alerting.alertmanager or config.notifiers. Right for one replica.
# rules: Prometheus, from the PrometheusRule, for all replicas together.
alertsFrom: agent

port: 9821

access:
  # Pushes, spans, webhooks and overrides need the `token` of this Secret. Without a name the chart makes
  # one, and keeps it through upgrades. Argo CD and `helm template` cannot keep it, so name your own there.
  existingSecret: ""
  # Reads need its `token` or `read-token`, which the monitor sends. Health probes need none.
  # With false, anyone in the cluster can read tenants, routes and spend.
  # `auto` is true, but leaves /metrics open if podAnnotations has prometheus.io/scrape and the monitor is off,
  # since such a scrape carries no token.
  protectReads: auto
  tls:
    secretName: ""  # A kubernetes.io/tls Secret switches on TLS, for gRPC too.
    # For the monitor: a name that the certificate lists (by default NAME.NAMESPACE.svc), and the Secret's
    # key that holds its authority (empty for a public one).
    serverName: ""
    caKey: ca.crt

otlpGrpc:
  enabled: false  # OTLP over HTTP is always taken, on `port`.
  port: 4317

# Sidecar mode: a volume that your server also mounts, at /var/log/inferslo. The agent reads *.log in it.
sharedLogs:
  enabled: true
  sizeLimit: 1Gi

# Sidecar mode: read a container's standard output from the node instead. This needs a hostPath volume,
# which the baseline and restricted Pod Security profiles forbid. On CRI-O it needs conmon 2.1.13 or later.
nodeLogs:
  enabled: false
  container: ""

state:
  # Standalone mode makes a PersistentVolumeClaim, which outlives the release. Otherwise, and for
  # sidecars, the state is an emptyDir and goes with the pod.
  persistent: true
  size: 1Gi
  storageClass: ""
  existingClaim: ""
  # Sidecar mode: keep the state in this volume of your pod, such as a volumeClaimTemplate.
  volumeName: ""

gpu:
  # Shows the agent every GPU on its node without taking one from a workload. Where the cluster
  # forbids that, set config.telemetry.gpu.dcgm_url instead.
  visible: false
  # For sidecars, include "inferslo.runtimeClass" in your pod's spec. Empty it if the cluster has no such class.
  runtimeClassName: nvidia

# Credentials stay in Secrets. The configuration refers to one as {env: NAME}, or as
# {file: /etc/inferslo/secrets/SECRET/KEY} for a Secret listed under `secrets`.
secrets: []
env: []
envFrom: []

resources:
  requests: {cpu: 25m, memory: 160Mi}
  limits: {memory: 384Mi}

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

extraVolumes: []
extraVolumeMounts: []

# A ServiceMonitor in standalone mode and a PodMonitor for sidecars. Needs prometheus-operator.
monitor:
  enabled: false
  interval: 15s
  # The key of the access Secret that scrapes send. By default `read-token`, or `token` for an
  # existingSecret in which the chart cannot see that.
  tokenKey: ""
  labels: {}

# Fleet budgets and alerts for config.objectives. Needs prometheus-operator.
prometheusRule:
  enabled: false
  labels: {}

# One ConfigMap for each dashboard, for Grafana's sidecar to load.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# The rest applies in standalone mode only.
imagePullSecrets: []
podAnnotations: {}
podLabels: {}
podSecurityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
nodeSelector: {}
tolerations: []
affinity: {}
