{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the root, and further labels. */}}
{{- define "berth.labelled" -}}
{{- $root := first . -}}
name: {{ include "berth.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{ merge (include "berth.selector" $root | fromYaml) (last .) | toJson }}
{{- end }}

{{- define "berth.metadata" -}}
{{ include "berth.labelled" (list . dict) }}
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
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The labels that the ServiceMonitor gives this release's metrics. */}}
{{- define "berth.series" -}}
job="{{ include "berth.name" . }}",namespace="{{ .Release.Namespace }}"
{{- end }}
