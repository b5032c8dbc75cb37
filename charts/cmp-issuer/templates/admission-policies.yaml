{{- /* These pin what RBAC cannot: the names and the content of what the webhook's account writes. */}}
{{- $fullname := include "cmp-issuer.fullname" . }}
{{- $account := printf "request.userInfo.username == 'system:serviceaccount:%s:%s-webhook'" .Release.Namespace $fullname }}
{{- $policies := list "webhook-ca" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "webhook-ca") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}
  matchConditions:
    - name: written-by-the-webhook
      expression: {{ quote $account }}
  validations:
    # Kubernetes would fill a Secret of another type with any account's token.
    - expression: object.metadata.name == '{{ $fullname }}-webhook-ca' && object.type == 'Opaque'
      message: the webhook may create only the Opaque Secret {{ $fullname }}-webhook-ca
      reason: Forbidden
{{- if .Values.credentialAccess.managed }}
{{- $policies = append $policies "binder" }}
{{- $role := printf "%s-credential-reader" $fullname }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "binder") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: written-by-the-webhook
      expression: {{ quote $account }}
  variables:
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: labels
      expression: namespaceObject.metadata.labels
  validations:
    - expression: variables.deleting || object.metadata.name == '{{ $role }}'
      message: the webhook may write only RoleBindings named {{ $role }}
      reason: Forbidden
    - expression: variables.deleting || object.roleRef.kind == 'ClusterRole' && object.roleRef.name == '{{ $role }}'
      message: the webhook may bind only the ClusterRole {{ $role }}
      reason: Forbidden
    - expression: >-
        variables.deleting || has(object.subjects) && size(object.subjects) == 1 && object.subjects.all(s,
        s.kind == 'ServiceAccount' && s.?namespace.orValue('') == '{{ .Release.Namespace }}' && s.name == '{{ $fullname }}-controller')
      message: the webhook may bind only the ServiceAccount {{ .Release.Namespace }}/{{ $fullname }}-controller
      reason: Forbidden
    - expression: variables.deleting || !request.namespace.matches('^(kube|openshift)-')
      message: the webhook may not bind in kube-* or openshift-* namespaces
      reason: Forbidden
    - expression: >-
        oldObject == null || oldObject.metadata.?labels[?'cmp-issuer.io/managed'].hasValue() ||
        oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'ClusterRole' && o.name == '{{ $role }}')
      message: the webhook may change only the RoleBindings that it made
      reason: Forbidden
    {{- $selector := .Values.credentialAccess.namespaceSelector | default dict }}
    {{- $requirements := $selector.matchExpressions | default list }}
    {{- range $key, $value := $selector.matchLabels }}
    {{- $requirements = append $requirements (dict "key" $key "operator" "In" "values" (list $value)) }}
    {{- end }}
    {{- range $requirements }}
    {{- $test := printf "%s in variables.labels" (toJson .key) }}
    {{- if has .operator (list "In" "NotIn") }}
    {{- $test = printf "%s && variables.labels[%s] in %s" $test (toJson .key) (toJson .values) }}
    {{- end }}
    - expression: {{ printf "variables.deleting || %s(%s)" (ternary "" "!" (has .operator (list "In" "Exists"))) $test | quote }}
      message: the webhook may bind only in namespaces that match credentialAccess.namespaceSelector
      reason: Forbidden
    {{- end }}
{{- end }}
{{- range $policies }}
---
{{ include "cmp-issuer.enforce" (list $ .) }}
{{- end }}
