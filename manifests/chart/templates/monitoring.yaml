apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.labelled" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  endpoints:
  - {port: http, path: /metrics}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.labelled" (list . .Values.alerts.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="berth"` (include "berth.series" .) | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
{{- $series := include "berth.series" . | replace `"` `\"` }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.labelled" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  {{ include "berth.name" . }}.json: |
    {{- .Files.Get "files/dashboard.json" | replace `job=\"berth\"` $series | trim | nindent 4 }}
{{- end }}
