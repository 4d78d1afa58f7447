# kubectl obeys no annotation, so the API server refuses `kubectl delete -k` the CRDs.
# That command deletes this policy too. The finalizers keep it in force for a second try.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-keep-crds
  labels:
    scheduling.berth.dev/keep: "true"
  finalizers: [scheduling.berth.dev/keep]
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        scheduling.berth.dev/keep: "true"
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      operations: [DELETE]
      resources: [customresourcedefinitions]
  validations:
  - expression: "false"
    message: >-
      it is kept, since all its objects would go with it; to delete it all the same,
      first remove its label scheduling.berth.dev/keep
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-keep-crds
  labels:
    scheduling.berth.dev/keep: "true"
  finalizers: [scheduling.berth.dev/keep]
spec:
  policyName: berth-keep-crds
  validationActions: [Deny]
