{{- /* Not in crds/, which Helm never upgrades. Kept, since deleting a CRD deletes its objects. */}}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- if .Values.crds.install }}
{{- $foreign := include "berth.foreignCrds" . | splitList " " }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- if not (has (fromYaml .).metadata.name $foreign) }}
---
{{ . | replace "\nmetadata:\n" (printf "\nmetadata:\n  annotations: %s\n" (toJson $kept)) }}
{{- end }}
{{- end }}
{{- end }}
