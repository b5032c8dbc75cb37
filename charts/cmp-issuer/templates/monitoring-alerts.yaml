{{- if .Values.metrics.prometheusRule.enabled }}
{{- $changes := deepCopy (.Values.metrics.prometheusRule.alerts | default dict) }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $threshold := `([<>]) [0-9.]+\s*$` }}
{{- $rules := list }}
{{- $names := list }}
{{- range $rule := $group.rules }}
  {{- $names = append $names $rule.alert }}
  {{- $change := get $changes $rule.alert | default dict }}
  {{- $_ := unset $changes $rule.alert }}
  {{- $_ := mergeOverwrite $rule (pick $change "for") }}
  {{- $_ := mergeOverwrite $rule.labels (pick $change "severity") }}
  {{- if hasKey $change "threshold" }}
    {{- if not (regexMatch $threshold $rule.expr) }}
    {{- fail (printf "metrics.prometheusRule.alerts.%s has no threshold: set its `for` instead" $rule.alert) }}
    {{- end }}
    {{- $_ := set $rule "expr" (regexReplaceAll $threshold $rule.expr (printf "${1} %v" $change.threshold)) }}
  {{- end }}
  {{- if dig "enabled" true $change }}
  {{- $rules = append $rules $rule }}
  {{- end }}
{{- end }}
{{- range $name, $_ := $changes }}
{{- fail (printf "metrics.prometheusRule.alerts.%s is no alert: choose from %s" $name (join ", " $names)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ include "cmp-issuer.fullname" . }}
  labels:
    {{- merge (include "cmp-issuer.labels" . | fromYaml) .Values.metrics.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
