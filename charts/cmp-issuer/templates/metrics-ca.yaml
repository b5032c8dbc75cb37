{{- /* The pods keep a CA for /metrics in this Secret. The chart makes it, so that they need no right to create one. */}}
{{- if .Values.metrics.enabled }}
{{- $fullname := include "cmp-issuer.fullname" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics-ca") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics-ca") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $fullname }}-metrics-ca]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "cmp-issuer.metadata" (list . "metrics-ca") | nindent 2 }}
{{ include "cmp-issuer.grant" (list . "Role" "metrics-ca" "controller") }}
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | quote }}
    name: {{ $fullname }}-webhook
{{- end }}
