{{- $fullname := include "cmp-issuer.fullname" . }}
{{- /* An issuer's labels, finalizers and deletion never wait for the webhook. */}}
{{- $specChanges := dict "name" "spec-changes" "expression" "oldObject == null || object.?spec != oldObject.?spec" }}
{{- /* A Certificate that leaves our issuers still has our renewBeforePercentage to give back. */}}
{{- $ours := dict "name" "names-our-issuer" "expression" "object.?spec.?issuerRef.?group.orValue('') == 'cmp-issuer.io' || object.metadata.?annotations[?'cmp-issuer.io/renew-before-percentage'].hasValue()" }}
{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "cmp-issuer.clusterMetadata" (list $ "webhook") | nindent 2 }}
  annotations:
    {{- $injection := dict "cert-manager.io/inject-ca-from-secret" (printf "%s/%s-webhook-ca" $.Release.Namespace $fullname) }}
    {{- merge $injection ($.Values.webhook.configurationAnnotations | default dict) | toYaml | nindent 4 }}
webhooks:
  {{- range (include "cmp-issuer.generated" (list $ "webhook/manifests.yaml" $kind) | fromYaml).webhooks }}
  {{- $certificates := eq .name "certificates.cmp-issuer.io" }}
  {{- $_ := set .clientConfig.service "name" (printf "%s-webhook" $fullname) }}
  {{- $_ = set .clientConfig.service "namespace" $.Release.Namespace }}
  {{- $_ = set . "matchConditions" (list (ternary $ours $specChanges $certificates)) }}
  {{- $_ = set . "timeoutSeconds" (ternary $.Values.webhook.certificateTimeoutSeconds $.Values.webhook.timeoutSeconds $certificates) }}
  {{- list . | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
