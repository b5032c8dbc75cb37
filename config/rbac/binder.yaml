---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cmp-issuer-binder
rules:
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - cmp-issuer-credential-reader
  resources:
  - clusterroles
  verbs:
  - bind
  - get
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - create
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - cmp-issuer-credential-reader
  resources:
  - rolebindings
  verbs:
  - delete
  - get
  - list
  - update
  - watch
