{{- $fullname := include "cmp-issuer.fullname" . }}
{{- $access := .Values.credentialAccess }}
{{- if and .Values.webhook.hostNetwork (eq (int .Values.webhook.port) 10250) }}
{{- fail "webhook.hostNetwork: the kubelet holds port 10250 on every node, so set webhook.port to a free one" }}
{{- end }}
{{- $args := list
  (printf "--listen-address=:%d" (int .Values.webhook.port))
  "--shutdown-delay=5s"
  (printf "--dns-names=%s-webhook.%s.svc" $fullname .Release.Namespace)
  (printf "--ca-secret=%s-webhook-ca" $fullname)
  (printf "--webhook-configuration=%s-webhook" $fullname)
  (printf "--controller-service-account=%s-controller" $fullname)
  (printf "--credential-reader=%s-credential-reader" $fullname)
  (printf "--manage-bindings=%t" $access.managed) }}
{{- with .Values.credentialNamespaces }}{{ $args = append $args (printf "--credential-namespaces=%s" (join "," .)) }}{{ end }}
{{- with $access.namespaceSelector }}{{ $args = append $args (printf "--namespace-selector=%s" (toJson .)) }}{{ end }}
{{ include "cmp-issuer.workload" (dict "root" . "component" "webhook" "args" $args "env" list "gracePeriod" 30) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "cmp-issuer.metadata" (list . "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "cmp-issuer.selectorLabels" . | nindent 4 }}
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: webhook}
