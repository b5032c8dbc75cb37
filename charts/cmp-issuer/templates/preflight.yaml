{{- /* Checks against the cluster. lookup finds nothing under helm template, which therefore skips them. */}}

{{- /* A parent chart may install cert-manager in the same release. */}}
{{- if and .Chart.IsRoot (not (.Capabilities.APIVersions.Has "cert-manager.io/v1")) }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- fail "cert-manager is not installed: this cluster does not serve cert-manager.io/v1. Install cert-manager with its CRDs and its cainjector, as https://cert-manager.io/docs/installation/ describes, and run this command again" }}
{{- end }}
{{- end }}

{{- /* Reused values would keep the former release's image, which does not know this chart's arguments. */}}
{{- $version := trimPrefix "v" .Chart.AppVersion }}
{{- $tag := .Values.image.tag | default "" }}
{{- if or .Values.image.digest (and (regexMatch "^v?[0-9]+[.][0-9]+[.][0-9]+" $tag) (not (contains $version $tag))) }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-controller" (include "cmp-issuer.fullname" .)) }}
{{- $running := (first .spec.template.spec.containers).image }}
{{- $pin := ternary (printf ":%s" $tag) (printf "@%s" $.Values.image.digest) (empty $.Values.image.digest) }}
{{- $label := "app.kubernetes.io/version" }}
{{- if and (hasSuffix $pin $running) (ne (get .metadata.labels $label) (get (include "cmp-issuer.labels" $ | fromYaml) $label)) }}
{{- fail (printf "this chart is for %s, but image.tag or image.digest would keep the image that runs now, %s. Set them for %s, or remove them from your values: --reset-then-reuse-values --set image.tag=,image.digest= does that, and keeps your other values" $.Chart.AppVersion $running $.Chart.AppVersion) }}
{{- end }}
{{- end }}
{{- end }}
