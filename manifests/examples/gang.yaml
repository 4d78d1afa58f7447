# A Job whose eight pods start together, in one zone.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 8
  completions: 8
  template:
    metadata:
      annotations:
        scheduling.berth.dev/gang: "true"
        scheduling.berth.dev/required-topology: topology.kubernetes.io/zone
        # An autoscaler would otherwise drain a node under one member.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      schedulerName: berth
      # Autoscalers do not read required-topology. If one must add the nodes, name the zone:
      # nodeSelector: {topology.kubernetes.io/zone: eu-west-1a}
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox
        command: [sleep, "600"]
        resources:
          requests: {cpu: "1"}
