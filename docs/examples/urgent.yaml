apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: v1
kind: Pod
metadata: {name: demo, namespace: speech}
spec:
  schedulerName: berth
  priorityClassName: urgent
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 4}}}]
