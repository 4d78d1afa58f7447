apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pack-gpus}
spec:
  namespaceSelector: {matchLabels: {team: vision}}
  nodeLabelSelector: {matchLabels: {pool: gpu}}   # its pods run only here
  scoring:
    strategy: MostAllocated
    resources: {cpu: 1, nvidia.com/gpu: 5}
