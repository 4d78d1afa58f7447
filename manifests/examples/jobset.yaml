# A coordinator and two Jobs of four workers start together. It needs the JobSet controller.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    scheduling.berth.dev/gang: "true"
spec:
  replicatedJobs:
  - name: coordinator
    template:
      spec:
        template:
          spec:
            schedulerName: berth
            restartPolicy: Never
            containers:
            - name: coordinator
              image: busybox
              command: [sleep, "600"]
              resources:
                requests: {cpu: "1"}
  - name: workers
    replicas: 2
    template:
      spec:
        parallelism: 4
        completions: 4
        template:
          metadata:
            annotations:
              # Each of the two Jobs gets one rack. Use your nodes' own label.
              scheduling.berth.dev/required-topology: example.com/rack
          spec:
            schedulerName: berth
            restartPolicy: Never
            containers:
            - name: worker
              image: busybox
              command: [sleep, "600"]
              resources:
                limits: {nvidia.com/gpu: 8}
