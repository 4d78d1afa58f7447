{{- if .Values.agent.enabled }}
{{- $name := printf "%s-agent" (include "berth.name" .) }}
{{- $labels := dict "app.kubernetes.io/name" "berth-agent" "app.kubernetes.io/instance" .Release.Name | toJson }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Values.agent.namespace | quote }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ $name }}
      hostNetwork: true  # to see the node's interfaces; it listens on nothing
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      {{- include "berth.pod" . | nindent 6 }}
      containers:
      - name: agent
        {{- include "berth.container" . | nindent 8 }}
        args: {{ concat (list "agent" (print "--log-format=" .Values.logFormat)) .Values.agent.extraArgs | toJson }}
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        resources: {{ toJson .Values.agent.resources }}
{{- end }}
