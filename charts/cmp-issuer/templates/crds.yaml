{{- /* Templates, not crds/, because Helm never upgrades what is in that folder. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "generated/crd/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "cmp-issuer.labels" $ | fromYaml) }}
{{- if $.Values.crds.keep }}
{{- $_ = set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
