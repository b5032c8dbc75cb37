{{- $kubelet := .Values.kubelet }}
{{- if and $kubelet.clientIssuer (eq $kubelet.clientIssuer $kubelet.servingIssuer) }}
{{- fail "kubelet.clientIssuer and kubelet.servingIssuer name the same issuer: the API server trusts the client issuer's CA, so give it an issuer and a CA of its own" }}
{{- end }}

{{- $drain := int .Values.controller.drainTimeoutSeconds }}
{{- $args := list
  (printf "--cert-manager-namespace=%s" .Values.certManager.namespace)
  (printf "--cert-manager-service-account=%s" .Values.certManager.serviceAccountName)
  (printf "--workers=%d" (int .Values.controller.workers))
  (printf "--max-records-per-namespace=%d" (dig "maxRecordsPerNamespace" 50000 (.Values.inventory | default dict) | int))
  (printf "--drain-timeout=%ds" $drain) }}
{{- with $kubelet.servingIssuer }}{{ $args = append $args (printf "--kubelet-serving-issuer=%s" .) }}{{ end }}
{{- with $kubelet.clientIssuer }}{{ $args = append $args (printf "--kubelet-client-issuer=%s" .) }}{{ end }}
{{- /* helm upgrade --reuse-values from a chart without these values must not leave loopback open. */}}
{{- $reach := .Values.namespacedIssuers | default dict }}
{{- $local := list "127.0.0.0/8" "::1/128" "169.254.0.0/16" "fe80::/10" "0.0.0.0/8" "::/128" }}
{{- with dig "blockedNetworks" $local $reach }}{{ $args = append $args (printf "--blocked-networks=%s" (join "," .)) }}{{ end }}
{{- with $reach.allowedHosts }}{{ $args = append $args (printf "--allowed-hosts=%s" (join "," .)) }}{{ end }}

{{- $env := list }}
{{- with .Values.proxy }}
{{- with .httpProxy }}{{ $env = append $env (dict "name" "HTTP_PROXY" "value" .) }}{{ end }}
{{- with .httpsProxy }}{{ $env = append $env (dict "name" "HTTPS_PROXY" "value" .) }}{{ end }}
{{- if and .credentialsSecretName (not $env) }}
{{- fail "proxy.credentialsSecretName has no proxy to log in to: set proxy.httpsProxy or proxy.httpProxy as well" }}
{{- end }}
{{- with $secret := .credentialsSecretName }}
{{- range list "username" "password" }}
{{- $env = append $env (dict "name" (printf "PROXY_%s" (upper .)) "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" .))) }}
{{- end }}
{{- end }}
{{- if $env }}
{{- $env = append $env (dict "name" "NO_PROXY" "value" (list .noProxy "$(KUBERNETES_SERVICE_HOST)" | compact | join ",")) }}
{{- end }}
{{- end }}
{{- /* The API server sets the pace, so a little CPU is well spent on a smaller heap. */}}
{{- $env = append $env (dict "name" "GOGC" "value" "75") }}
{{ include "cmp-issuer.workload" (dict "root" . "component" "controller" "args" $args "env" $env "gracePeriod" (add $drain 15)) }}
