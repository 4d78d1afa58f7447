apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.example.com, count: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: infer}
spec:
  schedulerName: berth
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: two-gpus}]
  containers:
  - {name: main, image: busybox, resources: {claims: [{name: gpu}]}}
