kind: any  # the target in kustomization.yaml decides
metadata:
  name: any
  labels:
    scheduling.berth.dev/keep: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
