apiVersion: batch/v1
kind: Job
metadata: {name: tune, namespace: vision}
spec:
  parallelism: 3
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
      - {name: main, image: busybox, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
