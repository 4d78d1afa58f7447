# Keeps the ML team's namespaces on the GPU pool, and fills one node's GPUs before the next.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: gpu-pool
spec:
  precedence: 10
  namespaceSelector:
    matchLabels: {team: ml}
  nodeLabelSelector:
    matchLabels: {pool: gpu}
  scoring:
    strategy: MostAllocated
    resources: {cpu: 1, memory: 1, nvidia.com/gpu: 5}
    weights: {NodeResourcesBalancedAllocation: 0}
