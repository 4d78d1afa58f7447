# Optional, and apart from the scheduler: the host's network needs the privileged level.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- access.yaml
- daemonset.yaml
