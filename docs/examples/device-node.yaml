# A node whose driver offers one GPU.
apiVersion: v1
kind: Node
metadata: {name: dra-1}
status: {allocatable: {cpu: 64, memory: 512Gi}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: dra-1}
spec:
  driver: gpu.example.com
  nodeName: dra-1
  pool: {name: dra-1, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}]
