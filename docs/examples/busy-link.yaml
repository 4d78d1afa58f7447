apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: quiet-links}
spec:
  network: {maxUtilization: 90}       # percent; no new pod on a busier link
  scoring:
    weights: {NetworkLoad: 5, NodeUsage: 2}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: NodeLoad                        # cluster-scoped, short name bnl
metadata: {name: gpu-1}               # that of its node
report:
  time: "2026-01-01T00:00:00Z"
  validForSeconds: 180                # the default
  network: {receiveBytesPerSecond: 1000, transmitBytesPerSecond: 120000000, capacityBytesPerSecond: 125000000}
  usage: {cpu: 3500m, memory: 12Gi}
  pods: [{name: shop/web-1, transmitBytesPerSecond: 80000000}]
