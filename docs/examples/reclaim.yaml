apiVersion: scheduling.berth.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  namespaceSelector: {matchLabels: {team: vision}}
  quotas:
  - nodeLabels: {gpu-model: h100}      # the nodes that this entry is about; all if absent
    guaranteed: {nvidia.com/gpu: 8}
    limit: {nvidia.com/gpu: 16}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  namespaceSelector: {matchLabels: {team: speech}}
  quotas: [{nodeLabels: {gpu-model: h100}, guaranteed: {nvidia.com/gpu: 8}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: vision}
spec:
  schedulerName: berth
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
