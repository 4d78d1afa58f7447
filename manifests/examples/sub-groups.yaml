# Two shards of two pods each. Each shard gets one rack, and both are in one block.
apiVersion: scheduling.berth.dev/v1alpha1
kind: PodGroup
metadata: {name: llm}
spec:
  minMember: 4
  topology: {required: [example.com/block]}
  subGroups:
  - name: shard
    groupBy: [example.com/shard]
    topology: {required: [example.com/rack]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: prefill}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {scheduling.berth.dev/pod-group: llm, example.com/shard: prefill}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "600"]
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata: {name: decode}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {scheduling.berth.dev/pod-group: llm, example.com/shard: decode}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "600"]
        resources:
          limits: {nvidia.com/gpu: 8}
