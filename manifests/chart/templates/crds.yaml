{{- /* Not in crds/, which Helm never upgrades. Kept, since deleting a CRD deletes its objects. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" "\nmetadata:\n  annotations: {helm.sh/resource-policy: keep}\n" }}
{{- end }}
