apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 3
  template:
    metadata:
      annotations: {scheduling.berth.dev/gang: "true"}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 8}}}]
