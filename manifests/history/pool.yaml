# A change for two-days.json: a pool that can add up to 20 nodes like this one.
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {pool: gpu}
  annotations:
    scheduling.berth.dev/max-nodes: "20"
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
