---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cmp-issuer-controller
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - certificates.cert-manager.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - cert-manager.io
  resources:
  - certificaterequests
  - certificates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cert-manager.io
  resources:
  - certificaterequests/status
  verbs:
  - update
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests/status
  verbs:
  - update
- apiGroups:
  - certificates.k8s.io
  resourceNames:
  - cmpclusterissuers.cmp-issuer.io/*
  - cmpissuers.cmp-issuer.io/*
  resources:
  - signers
  verbs:
  - sign
- apiGroups:
  - cmp-issuer.io
  resources:
  - cmpclusterissuers
  - cmpissuers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cmp-issuer.io
  resources:
  - cmpclusterissuers/status
  - cmpissuers/status
  verbs:
  - patch
  - update
- apiGroups:
  - cmp-issuer.io
  resources:
  - cmprevocations
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - cmp-issuer.io
  resources:
  - cmprevocations/status
  verbs:
  - update
- apiGroups:
  - cmp-issuer.io
  resources:
  - cmptransactions
  verbs:
  - create
  - get
  - update
- apiGroups:
  - cmp-issuer.io
  resources:
  - issuedcertificates
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cmp-issuer-controller
  namespace: cmp-issuer-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cmp-issuer-controller
  resources:
  - leases
  verbs:
  - delete
  - get
  - update
