{{/*
The fleet's rules, put together from the pieces in files/rules.json. Targets and thresholds are read from
the agents' own gauges, so only the objectives' windows are needed here.
*/}}
{{- define "inferslo.ruleGroups" -}}
{{- $service := include "inferslo.service" . -}}
{{- $quoted := toRawJson $service -}}
{{- $inQuery := toRawJson $quoted | trimPrefix "\"" | trimSuffix "\"" -}}
{{- $pieces := .Files.Get "files/rules.json" | replace "__NAMESPACE__" .Release.Namespace
      | replace "\\\"__SERVICE__\\\"" $inQuery | replace "\"__SERVICE__\"" $quoted | mustFromJson -}}

{{- $windows := $pieces.windows -}}
{{- $tiers := list -}}
{{- $budgets := list -}}
{{- range default (list dict) .Values.config.objectives -}}
  {{- $window := default "30d" .window | toString | lower -}}
  {{- if hasKey $pieces.calendar $window -}}
    {{- $budgets = concat $budgets (get $pieces.calendar $window) -}}
  {{- else -}}
    {{- $budgets = concat $budgets (include "inferslo.forWindow" (list $pieces.each_budget $window) | mustFromJson) -}}
  {{- end -}}
  {{- if kindIs "slice" .alerts -}}
    {{- range $index, $tier := .alerts -}}
      {{- $windows = concat $windows (list $tier.long $tier.short) -}}
      {{- $tiers = concat $tiers (include "inferslo.forWindow" (list $pieces.each_tier $tier.long)
            | replace "__TIER__" (add1 $index | toString) | replace "__SEVERITY__" (default "page" $tier.severity)
            | replace "__SHORT__" (include "inferslo.seconds" $tier.short | include "inferslo.spelled") | mustFromJson) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- /* Probes bring an objective of their own, with the default window. */ -}}
{{- if .Values.config.probes -}}
  {{- $budgets = concat $budgets (include "inferslo.forWindow" (list $pieces.each_budget "30d") | mustFromJson) -}}
{{- end -}}

{{- $burn := $pieces.first -}}
{{- range $windows -}}
  {{- $burn = concat $burn (include "inferslo.forWindow" (list $pieces.each_window .) | mustFromJson) -}}
{{- end -}}
{{- $gonePages := eq (dig "alerting" "no_data" "severity" "" .Values.config | toString) "page" -}}
{{- $agents := toRawJson $pieces.agents | replace "__GONE_SEVERITY__" (ternary "page" "ticket" $gonePages) | mustFromJson -}}

{{- /* YAML reads a bare `off` as false. */ -}}
{{- $off := list "off" "false" -}}
{{- $noData := dig "alerting" "no_data" "severity" "" .Values.config | toString -}}
{{- $minutes := div (dig "alerting" "no_data" "after" "0m" .Values.config | default "0m" | include "inferslo.seconds") 60 -}}
{{- $defaults := dict "traffic_stopped" (ternary "off" "page" (has $noData $off)) "requests_refused" "page" -}}
{{- $traffic := $pieces.traffic -}}
{{- range $kind := list "traffic_stopped" "requests_refused" -}}
  {{- $severity := dig "alerting" $kind "severity" (get $defaults $kind) $.Values.config | toString -}}
  {{- range $.Values.config.objectives -}}
    {{- $pages := not (or .match (has (toString .alerts) $off) (eq (toString .traffic) "probes")) -}}
    {{- if and $pages (eq $kind "requests_refused") (contains "invalid" (toString .bad_outcomes)) -}}
      {{- $severity = "off" -}}
    {{- end -}}
  {{- end -}}
  {{- if not (has $severity $off) -}}
    {{- $traffic = concat $traffic (get $pieces $kind | toRawJson | replace "__SEVERITY__" $severity
          | replace "__MINUTES__" (ternary $minutes 3 (gt $minutes 10) | toString) | mustFromJson) -}}
  {{- end -}}
{{- end -}}

{{- $groups := list
      (dict "name" "burn" "interval" "30s" "rules" (concat $burn $tiers $pieces.last))
      (dict "name" "budgets" "interval" "2m" "rules" (concat $budgets $pieces.budget_last))
      (dict "name" "traffic" "interval" "1m" "rules" $traffic)
      (dict "name" "agents" "interval" "30s" "rules" $agents) -}}
{{- if ne .Values.alertsFrom "rules" -}}
  {{- $groups = without $groups (index $groups 2) -}}
{{- end -}}
{{- range $groups -}}
  {{- $_ := set . "name" (printf "inferslo-%s-%s" $service .name) -}}
  {{- $_ := set . "rules" (include "inferslo.finishRules" (list $ (uniq .rules)) | mustFromJson) -}}
{{- end -}}
{{- toYaml $groups -}}
{{- end -}}

{{/* Gives alerts the configured labels and runbook, and leaves out those that the agents send themselves. */}}
{{- define "inferslo.finishRules" -}}
{{- $values := (first .).Values -}}
{{- $alerting := default dict $values.config.alerting -}}
{{- $runbook := $alerting.runbook_url -}}
{{- if and (not $runbook) $alerting.external_url -}}
  {{- $runbook = printf "%s/runbooks/{kind}" (trimSuffix "/" $alerting.external_url) -}}
{{- end -}}
{{- $scheme := include "inferslo.scheme" (first .) -}}
{{- $kept := list -}}
{{- range $rule := last . -}}
  {{- if $rule.alert -}}
    {{- range $name, $value := $alerting.labels -}}
      {{- if not (hasKey $rule.labels $name) -}}
        {{- $_ := set $rule.labels $name (include "inferslo.literal" $value) -}}
      {{- end -}}
    {{- end -}}
    {{- with $runbook -}}
      {{- $_ := set $rule.annotations "runbook_url" (include "inferslo.literal" (replace "{kind}" $rule.labels.kind .)) -}}
    {{- else -}}
      {{- $link := $rule.annotations.runbook_url | trimPrefix "http" -}}
      {{- $_ := set $rule.annotations "runbook_url" (print $scheme $link) -}}
    {{- end -}}
  {{- end -}}
  {{- if or (not $rule.alert) (eq $values.alertsFrom "rules") (eq $rule.alert "InfersloAgentGone") -}}
    {{- $kept = append $kept $rule -}}
  {{- end -}}
{{- end -}}
{{- toRawJson $kept -}}
{{- end -}}

{{/* Keeps Prometheus from reading text as a template. */}}
{{- define "inferslo.literal" -}}
{{- toString . | replace "{{" "{{ \"{{\" }}" -}}
{{- end -}}

{{/* Takes a list of some rules and a duration, and returns the rules for it as JSON. */}}
{{- define "inferslo.forWindow" -}}
{{- $seconds := include "inferslo.seconds" (last .) -}}
{{- toRawJson (first .) | replace "__WINDOW__" (include "inferslo.spelled" $seconds)
      | replace "__RANGE__" (printf "%ds" (sub $seconds 1)) | replace "__SECONDS__" $seconds -}}
{{- end -}}

{{- define "inferslo.seconds" -}}
{{- $text := toString . | lower | nospace -}}
{{- $part := "[0-9]*\\.?[0-9]+(sec|min|s|m|h|d|w)" -}}
{{- if not (regexMatch (printf "^(%s)+$" $part) $text) -}}
  {{- fail (printf "config.objectives: %v is not a duration; write one such as 5m, 6h or 30d" .) -}}
{{- end -}}
{{- $units := dict "s" 1 "sec" 1 "m" 60 "min" 60 "h" 3600 "d" 86400 "w" 604800 -}}
{{- $seconds := 0 -}}
{{- range regexFindAll $part $text -1 -}}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- int64 $seconds -}}
{{- end -}}

{{/* Spells seconds as the agent does, in the largest of d, h and m that divides them. */}}
{{- define "inferslo.spelled" -}}
{{- if eq (mod . 86400) 0 }}{{ div . 86400 }}d{{ else if eq (mod . 3600) 0 }}{{ div . 3600 }}h{{ else }}{{ div . 60 }}m{{ end -}}
{{- end -}}
