{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "view") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-cluster-reader: "true"
rules:
  # Cluster issuers show only to those who hold the role in the whole cluster.
  - apiGroups: [cmp-issuer.io]
    resources: [cmpissuers, cmpclusterissuers, cmptransactions, issuedcertificates, cmprevocations]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "edit") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [cmp-issuer.io]
    resources: [cmpissuers, cmprevocations]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
