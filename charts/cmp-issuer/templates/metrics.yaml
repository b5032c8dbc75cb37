{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if and $monitor.enabled (not .Values.metrics.enabled) }}
{{- fail "metrics.serviceMonitor.enabled has nothing to scrape: set metrics.enabled=true as well" }}
{{- end }}
{{- if .Values.metrics.enabled }}
{{- $fullname := include "cmp-issuer.fullname" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "cmp-issuer.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "metrics-reader") | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if $monitor.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics-reader") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics-reader") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $fullname }}-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "metrics-reader") | nindent 2 }}
{{ include "cmp-issuer.grant" (list . "ClusterRole" "metrics-reader" "metrics-reader") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ $fullname }}
  labels:
    {{- merge (include "cmp-issuer.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cmp-issuer.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      scheme: https
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      authorization:
        credentials: {name: {{ $fullname }}-metrics-reader, key: token}
      tlsConfig:
        serverName: {{ include "cmp-issuer.metricsName" . }}
        ca:
          secret: {name: {{ $fullname }}-metrics-ca, key: ca.crt}
{{- end }}
{{- end }}
