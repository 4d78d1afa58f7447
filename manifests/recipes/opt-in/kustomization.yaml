# List this folder under `components:`, and every workload of that kustomization goes to Berth.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {group: apps, kind: Deployment|StatefulSet|DaemonSet|ReplicaSet}
  patch: |
    - {op: add, path: /spec/template/spec/schedulerName, value: berth}
- target: {group: batch, kind: Job}
  patch: |
    - {op: add, path: /spec/template/spec/schedulerName, value: berth}
- target: {group: batch, kind: CronJob}
  patch: |
    - {op: add, path: /spec/jobTemplate/spec/template/spec/schedulerName, value: berth}
- target: {version: v1, kind: Pod}
  patch: |
    - {op: add, path: /spec/schedulerName, value: berth}
