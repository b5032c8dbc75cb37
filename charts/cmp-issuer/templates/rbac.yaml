{{- /* Each process's own permissions, from the markers in its code. */}}
{{- $signers := list }}
{{- if .Values.kubelet.servingIssuer }}{{ $signers = append $signers "kubernetes.io/kubelet-serving" }}{{ end }}
{{- if .Values.kubelet.clientIssuer }}{{ $signers = append $signers "kubernetes.io/kube-apiserver-client-kubelet" }}{{ end }}
{{- range $component := list "controller" "webhook" }}
{{- range $kind, $metadata := dict "ClusterRole" "cmp-issuer.clusterMetadata" "Role" "cmp-issuer.metadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include $metadata (list $ $component) | nindent 2 }}
rules:
  {{- (include "cmp-issuer.generated" (list $ (printf "rbac/%s.yaml" $component) $kind) | fromYaml).rules | toYaml | nindent 2 }}
  {{- if and $signers (eq $component "controller") (eq $kind "ClusterRole") }}
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: {{ toJson $signers }}
    verbs: [sign]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata (list $ $component) | nindent 2 }}
{{ include "cmp-issuer.grant" (list $ $kind $component $component) }}
{{- end }}
{{- end }}
