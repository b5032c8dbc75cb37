{{- /* The controller resumes from a transaction, so nobody else may write one. Its own writes cost one comparison. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list . "transactions") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [cmp-issuer.io], apiVersions: ["*"], resources: [cmptransactions], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "cmp-issuer.fullname" . }}-controller'
  validations:
    - expression: oldObject != null && object.?spec == oldObject.?spec && object.?status == oldObject.?status
      message: only cmp-issuer's controller may create a CMPTransaction or change more than its metadata; leave them out of backups and restores
      reason: Forbidden
---
{{ include "cmp-issuer.enforce" (list . "transactions") }}
