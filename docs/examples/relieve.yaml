apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: relieve}
spec:
  rebalance:
    mode: DryRun
    overloaded: {above: {cpu: 80}, target: {cpu: 70}}
