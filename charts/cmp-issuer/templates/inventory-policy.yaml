{{- /* A record decides what a tenant may revoke, and the controller resumes from a revocation's status, so nobody else may write either. */}}
{{- $restorers := dig "restoreAccounts" list (.Values.inventory | default dict) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "inventory") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [cmp-issuer.io], apiVersions: ["*"], resources: [issuedcertificates, cmprevocations/status], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "cmp-issuer.fullname" . }}-controller'
  validations:
    - expression: >-
        request.resource.resource != 'issuedcertificates' ||
        {{- range $restorers }}
        request.userInfo.username == {{ toJson . }} ||
        {{- end }}
        oldObject != null && object.?spec == oldObject.?spec && object.?status == oldObject.?status &&
        object.metadata.?labels[?'cmp-issuer.io/namespace'] == oldObject.metadata.?labels[?'cmp-issuer.io/namespace']
      messageExpression: >-
        "only cmp-issuer's controller may create an IssuedCertificate or change what it says; to restore records from a backup, add " +
        request.userInfo.username + " to the chart value inventory.restoreAccounts"
      message: only cmp-issuer's controller, and the accounts in the chart value inventory.restoreAccounts, may write an IssuedCertificate
      reason: Forbidden
    - expression: request.resource.resource != 'cmprevocations' || object.?status == oldObject.?status
      message: only cmp-issuer's controller may write the status of a CMPRevocation; to try again, create another
      reason: Forbidden
---
{{ include "cmp-issuer.enforce" (list . "inventory") }}
