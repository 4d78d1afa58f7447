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
{{- $reader := printf "%s-metrics-reader" (include "berth.name" .) }}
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
  - port: http
    path: /metrics
    scheme: https
    # Each replica signs its own certificate. So the token is one that may do nothing else.
    tlsConfig: {insecureSkipVerify: true}
    authorization:
      credentials: {name: {{ $reader }}, key: token}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.ownLabels" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "berth.ownLabels" . | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: {{ $reader }}}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $reader }}
  {{- include "berth.ownLabels" . | nindent 2 }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $reader }}
  {{- include "berth.ownLabels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $reader }}}
subjects:
- {kind: ServiceAccount, name: {{ $reader }}, namespace: {{ .Release.Namespace | quote }}}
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
