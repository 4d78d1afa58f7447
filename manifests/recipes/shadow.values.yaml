# Values for the chart. Berth writes nothing, and compares kube-scheduler's choices with its own.
schedulerNames: [default-scheduler]
dryRun: true
replicas: 1
