{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the root, and further labels. What selectors go by cannot be overridden. */}}
{{- define "berth.labels" -}}
{{- $root := first . -}}
{{ merge (include "berth.selector" $root | fromYaml) (last . | default dict) ($root.Values.commonLabels | default dict) | toJson }}
{{- end }}

{{- define "berth.ownLabels" -}}
labels: {{ include "berth.labels" (list . dict) }}
{{- end }}

{{- define "berth.agentSelector" -}}
{{ dict "app.kubernetes.io/name" "berth-agent" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{/* Takes the same list as berth.labels. */}}
{{- define "berth.agentLabels" -}}
{{ merge (include "berth.agentSelector" (first .) | fromJson) (include "berth.labels" . | fromJson) | toJson }}
{{- end }}

{{/* Takes the same list as berth.labels. */}}
{{- define "berth.labelled" -}}
{{- $root := first . -}}
name: {{ include "berth.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{ include "berth.labels" . }}
{{- end }}

{{- define "berth.metadata" -}}
{{ include "berth.labelled" (list . dict) }}
{{- end }}

{{- define "berth.isDryRun" -}}
{{ if or .Values.dryRun (has "--dry-run" (.Values.extraArgs | default list)) }}true{{ end }}
{{- end }}

{{/* The name of the webhooks' Service and configurations, or nothing if they are off. */}}
{{- define "berth.webhooks" -}}
{{- if and (dig "enabled" true (.Values.webhooks | default dict)) (not (include "berth.isDryRun" .)) -}}
{{ include "berth.name" . | trunc 54 | trimSuffix "-" }}-webhooks
{{- end }}
{{- end }}

{{- define "berth.webhookPort" -}}
{{ dig "port" 10250 (.Values.webhooks | default dict) | int }}
{{- end }}

{{- define "berth.priorityClass" -}}
{{ .Values.priorityClass.name | default (include "berth.name" .) }}
{{- end }}

{{/* What the scheduler's and the agent's pods share. It passes the restricted level. */}}
{{- define "berth.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The names of the CRDs that exist outside this release. Helm would refuse to install over them. */}}
{{- define "berth.foreignCrds" -}}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml .).metadata.name }}
{{- $marks := .metadata.annotations | default dict }}
{{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if not (deepEqual $owner (list $.Release.Namespace $.Release.Name)) }} {{ .metadata.name }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The labels that the ServiceMonitor gives this release's metrics. */}}
{{- define "berth.series" -}}
job="{{ include "berth.name" . }}",namespace="{{ .Release.Namespace }}"
{{- end }}
