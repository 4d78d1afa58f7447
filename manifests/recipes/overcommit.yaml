# Only requests take room, so a node may hold four times its CPUs in limits.
apiVersion: v1
kind: LimitRange
metadata:
  name: overcommit
spec:
  limits:
  - type: Container
    defaultRequest: {cpu: 500m}
    default: {cpu: "2"}
    maxLimitRequestRatio: {cpu: "4"}
---
# Requests then say little about load, so go by what is measured.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: overcommit
spec:
  scoring:
    weights: {NodeUsage: 5}
  rebalance:
    mode: Active
    overloaded:
      source: Usage
      above: {cpu: 85}
      target: {cpu: 70}
