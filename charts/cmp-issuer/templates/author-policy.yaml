{{- /*
Nobody can have the controller use a Secret or ConfigMap that they could not read. The API server
checks this itself: a webhook cannot tell who calls it, so any pod could ask it about any user.
CEL's cost limits allow two access checks in an expression and 28 in a policy.
*/}}
{{- $mostListed := 20 }}
{{- $who := "'\"' + request.userInfo.username + '\" may not get " }}
{{- $ask := "ask for that permission, or have someone who holds it make this change" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "issuer-authors") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [cmp-issuer.io], apiVersions: ["*"], resources: [cmpissuers, cmpclusterissuers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: home
      expression: "request.resource.resource == 'cmpissuers' ? request.namespace : '{{ .Release.Namespace }}'"
    - name: listed
      expression: "request.resource.resource == 'cmpissuers' ? [] : object.spec.?credentialNamespaces.orValue([])"
    - name: settled
      expression: size(variables.listed) == 0 || authorizer.group('').resource('secrets').check('get').allowed()
  validations:
    - expression: authorizer.group('').resource('secrets').namespace(variables.home).check('get').allowed()
      messageExpression: >-
        'spec: ' + {{ $who }}Secrets in namespace ' + variables.home + ', where this issuer\'s credentials live: {{ $ask }}'
      reason: Forbidden
    - expression: >-
        !object.spec.?cmpTrust.?caConfigMapRef.hasValue() && !object.spec.?transport.?tls.?caConfigMapRef.hasValue() ||
        authorizer.group('').resource('configmaps').namespace(variables.home).check('get').allowed()
      messageExpression: >-
        'spec: ' + {{ $who }}ConfigMaps in namespace ' + variables.home + ', where this issuer names one: {{ $ask }}'
      reason: Forbidden
    - expression: variables.settled || size(variables.listed) <= {{ $mostListed }}
      message: >-
        spec.credentialNamespaces: only someone who may get Secrets in every namespace may list more than {{ $mostListed }}:
        have them make this change, or use the chart's credentialNamespaces
      reason: Forbidden
    {{- range until $mostListed }}
    - expression: >-
        variables.settled || size(variables.listed) <= {{ . }} ||
        authorizer.group('').resource('secrets').namespace(variables.listed[{{ . }}]).check('get').allowed()
      messageExpression: >-
        'spec.credentialNamespaces[{{ . }}]: ' + {{ $who }}Secrets in namespace ' + variables.listed[{{ . }}] + ': remove it, {{ $ask }}'
      reason: Forbidden
    {{- end }}
---
{{ include "cmp-issuer.enforce" (list . "issuer-authors") }}
