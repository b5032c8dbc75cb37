{{- $managed := .Values.credentialAccess.managed }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "credential-reader") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
{{- range concat (list .Release.Namespace) (ternary list .Values.credentialNamespaces $managed) | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ quote . }}
  {{- include "cmp-issuer.clusterMetadata" (list $ "credential-reader") | nindent 2 }}
{{ include "cmp-issuer.grant" (list $ "ClusterRole" "credential-reader" "controller") }}
{{- end }}
{{- if $managed }}
{{- range without .Values.credentialNamespaces .Release.Namespace }}
{{- if regexMatch "^(kube|openshift)-" . }}
{{- fail (printf "credentialNamespaces: %s is protected, and the webhook may not bind there: remove it and make its RoleBinding by hand, or set credentialAccess.managed=false" .) }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "binder") | nindent 2 }}
rules:
  {{- (include "cmp-issuer.generated" (list . "rbac/binder.yaml" "ClusterRole") | fromYaml).rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "binder") | nindent 2 }}
{{ include "cmp-issuer.grant" (list . "ClusterRole" "binder" "webhook") }}
{{- end }}
