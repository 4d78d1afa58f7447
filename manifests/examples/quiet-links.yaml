# Prefers nodes with spare bandwidth, and keeps new pods off saturated links. Needs the agent.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: quiet-links
spec:
  network: {maxUtilization: 90}
  scoring:
    weights: {NetworkLoad: 5, NodeUsage: 2}
