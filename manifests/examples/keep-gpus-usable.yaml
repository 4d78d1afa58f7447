# Leaves free GPUs where the cluster's usual pods can still use them.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: keep-gpus-usable
spec:
  scoring:
    strategy: LeastFragmented
    resources: {nvidia.com/gpu: 1}
