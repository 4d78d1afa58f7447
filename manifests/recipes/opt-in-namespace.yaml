# Gives Berth the new pods of each namespace that has the label scheduling.berth.dev/opt-in=true,
# unless they name a scheduler other than the default.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: berth-opt-in
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {scheduling.berth.dev/opt-in: "true"}
    # Nothing would place Berth's own pods.
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [berth]}]
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: has-the-default
    expression: object.spec.schedulerName == 'default-scheduler'
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: 'berth'}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: berth-opt-in
spec:
  policyName: berth-opt-in
