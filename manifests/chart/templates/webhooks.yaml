{{- with include "berth.webhooks" . }}
{{- $name := . }}
{{- range list "Mutating" "Validating" }}
# Berth fills it in once it has seen that the API server can reach it.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: {{ $name }}
  {{- include "berth.ownLabels" $ | nindent 2 }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.ownLabels" $ | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" $ | nindent 4 }}
  ports:
  - {name: https, port: {{ include "berth.webhookPort" $ }}, targetPort: webhooks}
{{- end }}
