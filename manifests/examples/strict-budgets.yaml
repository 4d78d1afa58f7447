# No preemption ever breaks a PodDisruptionBudget in the production namespaces.
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: strict-budgets
spec:
  namespaceSelector:
    matchLabels: {environment: production}
  preemption:
    disruptionBudgets: Strict
