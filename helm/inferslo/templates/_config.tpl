{{/* The agent's configuration file. */}}
{{- define "inferslo.config" -}}
{{- include "inferslo.validate" . -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "service" (include "inferslo.service" .) -}}
{{- $_ := set $config "listen" (printf "0.0.0.0:%d" (int .Values.port)) -}}
{{- $_ := set $config "state" "/var/lib/inferslo" -}}
{{- /* The Secret may hold an earlier token as well, for as long as clients are moving to a new one. */ -}}
{{- $keys := dict "token" (list "token" "token-previous") -}}
{{- $access := dict -}}
{{- if .Values.access.protectReads -}}
  {{- /* The agent starts only if it can read one of a list, and an existingSecret need hold no read token. */ -}}
  {{- $_ := set $keys "read_token" (list "read-token" "read-token-previous" "token") -}}
  {{- if include "inferslo.scrapedByAnnotation" . -}}
    {{- $_ := set $access "open_metrics" true -}}
  {{- end -}}
{{- else -}}
  {{- $_ := set $access "open_reads" true -}}
{{- end -}}
{{- range $setting, $names := $keys -}}
  {{- $files := list -}}
  {{- range $names -}}
    {{- $files = append $files (dict "file" (printf "/etc/inferslo/access/%s" .)) -}}
  {{- end -}}
  {{- $_ := set $access $setting $files -}}
{{- end -}}
{{- if .Values.access.tls.secretName -}}
  {{- $_ := set $access "tls" (dict "certificate" "/etc/inferslo/tls/tls.crt" "key" "/etc/inferslo/tls/tls.key") -}}
{{- end -}}
{{- $_ := set $config "access" (merge $access (default dict $config.access)) -}}
{{- if and (eq .Values.mode "sidecar") (not (hasKey $config "sources")) -}}
  {{- if .Values.nodeLogs.enabled -}}
    {{- $path := printf "/var/log/pod/%s/*.log" .Values.nodeLogs.container -}}
    {{- $_ := set $config "sources" (list (dict "path" $path)) -}}
  {{- else if .Values.sharedLogs.enabled -}}
    {{- $_ := set $config "sources" (list (dict "path" "/var/log/inferslo/*.log")) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.otlpGrpc.enabled -}}
  {{- $host := eq .Values.mode "sidecar" | ternary "127.0.0.1" "0.0.0.0" -}}
  {{- $grpc := dict "grpc_listen" (printf "%s:%d" $host (int .Values.otlpGrpc.port)) -}}
  {{- $_ := set $config "otlp" (merge $grpc (default dict $config.otlp)) -}}
{{- end -}}
{{- /* Helm reads a bare `off` as false, which these keys do not take. */ -}}
{{- regexReplaceAll "(?m)^([ -]*(?:alerts|severity|hung_after|thresholds|forecast|burn|uncounted)): false$" (toYaml $config) "${1}: 'off'" -}}
{{- end -}}

{{/* Not empty if the user asks for scrapes that can carry no token. */}}
{{- define "inferslo.scrapedByAnnotation" -}}
{{- $annotated := eq (toString (get .Values.podAnnotations "prometheus.io/scrape")) "true" -}}
{{- if and $annotated (eq (toString .Values.access.protectReads) "auto") (not .Values.monitor.enabled) }}true{{ end -}}
{{- end -}}

{{/* Restarts the pods when the configuration changes. */}}
{{- define "inferslo.podAnnotations" -}}
checksum/inferslo-config: {{ include "inferslo.config" . | sha256sum | quote }}
{{- end -}}

{{- define "inferslo.validate" -}}
{{- $sends := not (empty (dig "alerting" "alertmanager" "" .Values.config)) -}}
{{- range .Values.config.notifiers -}}
  {{- $sends = or $sends (not (and (hasKey . "severities") (empty .severities))) -}}
{{- end -}}
{{- if eq .Values.alertsFrom "rules" -}}
  {{- if not .Values.prometheusRule.enabled -}}
    {{- fail "alertsFrom is rules, but there are none, so nobody would be paged; set prometheusRule.enabled" -}}
  {{- else if $sends -}}
    {{- fail "alertsFrom is rules, but the agents would send alerts too, so one incident would page twice; remove config.alerting.alertmanager and config.notifiers (Sentry may stay, with severities: []), or set alertsFrom: agent" -}}
  {{- end -}}
{{- end -}}
{{- if omit (default dict .Values.config.access) "hosts" "open_metrics" -}}
  {{- fail "the probes and the monitor must know of tokens and TLS, so config.access takes only hosts and open_metrics; set access.existingSecret, access.protectReads or access.tls" -}}
{{- end -}}
{{- if and .Values.nodeLogs.enabled (or (ne .Values.mode "sidecar") (not .Values.nodeLogs.container)) -}}
  {{- fail "nodeLogs reads a container of the agent's own pod; set mode: sidecar and nodeLogs.container" -}}
{{- end -}}
{{- if and (eq .Values.mode "sidecar") .Values.state.existingClaim -}}
  {{- fail "replicas cannot share one state, so sidecars take no state.existingClaim; use state.volumeName" -}}
{{- end -}}
{{- end -}}
