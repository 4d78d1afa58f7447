{{- $webhooks := include "berth.webhooks" . }}
{{- $port := include "berth.webhookPort" . }}
{{- if and (has .Values.scheduledBy .Values.schedulerNames) (not (include "berth.isDryRun" .)) }}
{{- fail (printf "scheduledBy is %s, which Berth would serve itself, so nothing would place its first pod; name another scheduler, or set dryRun to shadow it" .Values.scheduledBy) }}
{{- end }}
{{- /* Whoever may view a namespace may read its ConfigMaps, so a key or password goes in a Secret. */}}
{{- $isSecret := toJson .Values.config | regexMatch `"keyData"|://[^/"]*@` }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | int }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "berth.labels" (list . .Values.podLabels) }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.config }}
      {{- $_ := set $annotations "checksum/config" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      schedulerName: {{ .Values.scheduledBy | quote }}
      priorityClassName: {{ include "berth.priorityClass" . }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- $byHost := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      {{- $ownPods := dict "labelSelector" (dict "matchLabels" (include "berth.selector" . | fromYaml)) }}
      topologySpreadConstraints:
      {{- range .Values.topologySpreadConstraints | default (list $byHost) }}
      - {{ ternary . (merge (deepCopy .) $ownPods) (hasKey . "labelSelector") | toJson }}
      {{- end }}
      {{- include "berth.pod" . | nindent 6 }}
      containers:
      - name: berth
        {{- include "berth.container" . | nindent 8 }}
        args:
        - run
        - --listen=:8080
        - --log-format={{ .Values.logFormat }}
        {{- range .Values.schedulerNames }}
        - --scheduler-name={{ . }}
        {{- end }}
        {{- if .Values.dryRun }}
        - --dry-run
        {{- end }}
        {{- with $webhooks }}
        - --webhook-listen=$(POD_IP):{{ $port }}
        - --webhook-service={{ . }}
        {{- end }}
        {{- if .Values.config }}
        - --config=/etc/berth/config.yaml
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ . | quote }}
        {{- end }}
        {{- $podIp := dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP")) }}
        {{- with concat (ternary (list $podIp) list (ne $webhooks "")) (.Values.extraEnv | default list) }}
        env: {{ toJson . }}
        {{- end }}
        ports:
        - {name: http, containerPort: 8080}
        {{- if $webhooks }}
        - {name: webhooks, containerPort: {{ $port }}}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          initialDelaySeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6  # a restart does not help in a short outage of the API server
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          timeoutSeconds: 5
        resources: {{ toJson .Values.resources }}
      {{- $volumes := .Values.extraVolumes | default list }}
      {{- $mounts := .Values.extraVolumeMounts | default list }}
      {{- if .Values.config }}
      {{- $source := print (include "berth.name" .) "-config" }}
      {{- $inSecret := dict "name" "config" "secret" (dict "secretName" $source) }}
      {{- $inConfigMap := dict "name" "config" "configMap" (dict "name" $source) }}
      {{- $volumes = append $volumes (ternary $inSecret $inConfigMap $isSecret) }}
      {{- $mounts = append $mounts (dict "name" "config" "mountPath" "/etc/berth") }}
      {{- end }}
      {{- if $volumes }}
        volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
      {{- end }}
{{- with .Values.config }}
---
apiVersion: v1
kind: {{ ternary "Secret" "ConfigMap" $isSecret }}
metadata:
  name: {{ include "berth.name" $ }}-config
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.ownLabels" $ | nindent 2 }}
data:
  {{- if $isSecret }}
  config.yaml: {{ toYaml . | b64enc }}
  {{- else }}
  config.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
