# A Job whose eight pods start together, in one zone.
apiVersion: scheduling.berth.dev/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 8
  topology:
    required: [topology.kubernetes.io/zone]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 8
  completions: 8
  template:
    metadata:
      labels: {scheduling.berth.dev/pod-group: train}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox
        command: [sleep, "600"]
        resources:
          requests: {cpu: "1"}
