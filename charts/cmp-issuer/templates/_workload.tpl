{{/*
The ServiceAccount, Deployment and PodDisruptionBudget of one process.
Takes a dict of root, component, args, env and gracePeriod.
*/}}
{{- define "cmp-issuer.workload" -}}
{{- $root := .root }}
{{- $values := get $root.Values .component }}
{{- $name := printf "%s-%s" (include "cmp-issuer.fullname" $root) .component }}
{{- $selector := set (include "cmp-issuer.selectorLabels" $root | fromYaml) "app.kubernetes.io/component" .component }}
{{- $metrics := $root.Values.metrics -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cmp-issuer.metadata" (list $root .component) | nindent 2 }}
  {{- with $values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cmp-issuer.metadata" (list $root .component) | nindent 2 }}
    app.kubernetes.io/component: {{ .component }}
  {{- with $values.deploymentAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network a further pod may find no node with its ports free. */}}
      maxSurge: {{ $values.hostNetwork | default false | ternary 0 1 }}
      maxUnavailable: {{ $values.hostNetwork | default false | ternary 1 0 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (include "cmp-issuer.labels" $root | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .gracePeriod }}
      {{- $pod := pick $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "dnsPolicy" "dnsConfig" "hostAliases" "hostNetwork" }}
      {{- $_ := set $pod "imagePullSecrets" $root.Values.imagePullSecrets }}
      {{- $_ = set $pod "volumes" $values.extraVolumes }}
      {{- $_ = set $pod "securityContext" $root.Values.podSecurityContext }}
      {{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) }}
      {{- $_ = set $pod "topologySpreadConstraints" ($values.topologySpreadConstraints | default (list $spread)) }}
      {{- range $field, $value := $pod }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: {{ .component }}
          image: {{ include "cmp-issuer.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.image.pullPolicy }}
          args:
            - {{ .component }}
            - --namespace={{ $root.Release.Namespace }}
            - --log-level={{ $root.Values.logLevel }}
            - --health-address=:{{ $root.Values.healthPort }}
            - --metrics-address={{ if $metrics.enabled }}:{{ $metrics.port }}{{ else }}0{{ end }}
            {{- if $metrics.enabled }}
            - --metrics-ca-secret={{ include "cmp-issuer.fullname" $root }}-metrics-ca
            - --metrics-dns-name={{ include "cmp-issuer.metricsName" $root }}
            {{- end }}
            - --leader-elect
            - --leader-election-id={{ $name }}
            {{- concat .args $values.extraArgs | toYaml | nindent 12 }}
          {{- $env := .env }}
          {{- range $name, $field := dict "POD_NAME" "metadata.name" "POD_UID" "metadata.uid" }}
          {{- $env = append $env (dict "name" $name "valueFrom" (dict "fieldRef" (dict "fieldPath" $field))) }}
          {{- end }}
          {{- with dig "limits" "memory" "" ($values.resources | default dict) }}
          {{- $env = append $env (dict "name" "GOMEMLIMIT" "value" (include "cmp-issuer.goMemoryLimit" .)) }}
          {{- end }}
          {{- /* Server-side apply refuses a name that appears twice, so extraEnv replaces ours. */}}
          {{- $merged := list }}
          {{- $extra := dict }}
          {{- range $values.extraEnv }}{{ $_ = set $extra .name true }}{{ end }}
          {{- range $env }}{{ if not (hasKey $extra .name) }}{{ $merged = append $merged . }}{{ end }}{{ end }}
          {{- with concat $merged $values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: health, containerPort: {{ $root.Values.healthPort }}}
            {{- if $metrics.enabled }}
            - {name: metrics, containerPort: {{ $metrics.port }}}
            {{- end }}
            {{- with $values.port }}
            - {name: webhook, containerPort: {{ . }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $root.Values.containerSecurityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- if and $values.podDisruptionBudget.enabled (gt (int $values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cmp-issuer.metadata" (list $root .component) | nindent 2 }}
spec:
  maxUnavailable: {{ $values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}

{{/* Nine tenths of a memory limit, in bytes. The kernel also counts memory that Go does not manage. */}}
{{- define "cmp-issuer.goMemoryLimit" -}}
{{- $units := dict "" 1 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 0x400 "Mi" 0x100000 "Gi" 0x40000000 "Ti" 0x10000000000 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- $bytes := mulf (toString . | trimSuffix $unit) (get $units $unit | default 0) 0.9 | int64 }}
{{- if le $bytes 0 }}{{ fail (printf "resources.limits.memory: %v is not an amount of memory; write it like 512Mi or 1Gi" .) }}{{ end }}
{{- $bytes }}
{{- end }}
