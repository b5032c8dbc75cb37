{{- define "cmp-issuer.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/*
The prefix of every name. It must suit a Service, with room for a suffix: a release's name may
hold dots, start with a digit, and be 53 characters long.
*/}}
{{- define "cmp-issuer.fullname" -}}
{{- $name := include "cmp-issuer.name" . }}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- $full = .Values.fullnameOverride | default $full | replace "." "-" }}
{{- regexReplaceAll "^([0-9])" $full "cmp-${1}" | trunc 45 | trimAll "-" }}
{{- end }}

{{- define "cmp-issuer.image" -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The name in the certificate of /metrics. */}}
{{- define "cmp-issuer.metricsName" -}}
{{- include "cmp-issuer.fullname" . }}-metrics.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "cmp-issuer.labels" -}}
{{- $labels := dict
  "app.kubernetes.io/name" (include "cmp-issuer.name" .)
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_" | trunc 63)
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") }}
{{- merge $labels .Values.commonLabels | toYaml }}
{{- end }}

{{- define "cmp-issuer.selectorLabels" -}}
app.kubernetes.io/name: {{ include "cmp-issuer.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The metadata of a cluster-scoped object. Takes (list $ SUFFIX). */}}
{{- define "cmp-issuer.clusterMetadata" -}}
name: {{ include "cmp-issuer.fullname" (first .) }}-{{ last . }}
labels:
  {{- include "cmp-issuer.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes (list $ SUFFIX). */}}
{{- define "cmp-issuer.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "cmp-issuer.clusterMetadata" . }}
{{- end }}

{{/* One object of a generated file, with this release's names. Takes (list $ FILE KIND). */}}
{{- define "cmp-issuer.generated" -}}
{{- $root := first . }}
{{- $kind := last . }}
{{- $text := $root.Files.Get (printf "generated/%s" (index . 1)) }}
{{- range $text | replace "- cmp-issuer-" (printf "- %s-" (include "cmp-issuer.fullname" $root)) | splitList "---\n" }}
{{- if eq (get (fromYaml .) "kind") $kind }}{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Enforces one of this release's admission policies. Takes (list $ SUFFIX). */}}
{{- define "cmp-issuer.enforce" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "cmp-issuer.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "cmp-issuer.fullname" (first .) }}-{{ last . }}
  validationActions: [Deny]
{{- end }}

{{/* Binds a role of this release to one of its accounts. Takes (list $ KIND ROLE ACCOUNT). */}}
{{- define "cmp-issuer.grant" -}}
{{- $fullname := include "cmp-issuer.fullname" (first .) -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ $fullname }}-{{ index . 2 }}
subjects:
  - kind: ServiceAccount
    namespace: {{ (first .).Release.Namespace | quote }}
    name: {{ $fullname }}-{{ last . }}
{{- end }}
