# Asks cluster-autoscaler for all of a gang's nodes at once, in the GPU pool.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: grow-gpus
spec:
  namespaceSelector:
    matchLabels: {team: ml}
  nodeLabelSelector:
    matchLabels: {pool: gpu}
  gangs:
    provisioning:
      className: best-effort-atomic-scale-up.autoscaling.x-k8s.io
