{{- if .Values.metrics.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ include "cmp-issuer.fullname" . }}-dashboard
  labels:
    {{- /* Grafana's sidecar looks for grafana_dashboard unless it is told otherwise. */}}
    {{- merge (include "cmp-issuer.labels" . | fromYaml) .Values.metrics.dashboard.labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  cmp-issuer.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
