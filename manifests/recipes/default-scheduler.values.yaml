# Values for the chart. kube-scheduler must have given up the name default-scheduler, and serve
# only "bootstrap": somebody has to place Berth's own pods.
schedulerNames: [berth, default-scheduler]
scheduledBy: bootstrap
