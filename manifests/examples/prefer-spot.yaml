# Batch pods go to spot nodes while those have room, and elsewhere after that.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: prefer-spot
spec:
  podSelector:
    matchLabels: {workload: batch}
  scoring:
    preferredNodes:
    - weight: 50
      labelSelector:
        matchLabels: {tier: spot}
