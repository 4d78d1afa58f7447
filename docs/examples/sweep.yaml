# The team speech runs a pod on each of gpu-nodes.yaml, and so has all their GPUs.
apiVersion: v1
kind: Pod
metadata: {name: sweep-1, namespace: speech}
spec:
  schedulerName: berth
  nodeName: gpu-1
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: sweep-2, namespace: speech}
spec:
  schedulerName: berth
  nodeName: gpu-2
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
