apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth-system
resources:
- ../crds
- namespace.yaml
- rbac.yaml
- deployment.yaml
- webhooks.yaml
- flowschema.yaml
- tenants.yaml
- suspend-only.yaml
- keep-crds.yaml
# Deleting a CRD deletes its objects, so these outlast an uninstall. They stay in the base,
# since a tool that has applied them once would otherwise prune them.
patches:
- target: {labelSelector: scheduling.berth.dev/keep}
  path: keep.patch.yaml
- target: {kind: CustomResourceDefinition}
  path: keep.patch.yaml
configurations:
- kustomizeconfig.yaml
