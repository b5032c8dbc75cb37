{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cmp-issuer.metadata" (list . "pods") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "cmp-issuer.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "webhook" $policy.webhookFrom "metrics" $policy.metricsFrom }}
    - ports:
        - {protocol: TCP, port: {{ $port }}}
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
