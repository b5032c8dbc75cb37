{{- if .Values.certManager.approve }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "approver") | nindent 2 }}
rules:
  - apiGroups: [cert-manager.io]
    resources: [signers]
    resourceNames:
      - cmpissuers.cmp-issuer.io/*
      {{- if ne (toString .Values.certManager.approve) "namespaced" }}
      - cmpclusterissuers.cmp-issuer.io/*
      {{- end }}
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "approver") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "cmp-issuer.fullname" . }}-approver
subjects:
  - kind: ServiceAccount
    namespace: {{ .Values.certManager.namespace | quote }}
    name: {{ .Values.certManager.serviceAccountName | quote }}
{{- end }}
