apiVersion: v1
kind: Namespace
metadata:
  name: berth-agent
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-agent
  namespace: berth-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-agent
rules:
# For its UID: a NodeLoad is owned by its node, and goes with it.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
- apiGroups: [scheduling.berth.dev]
  resources: [nodeloads]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-agent}
subjects:
- {kind: ServiceAccount, name: berth-agent, namespace: berth-agent}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [scheduling.berth.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [nodeloads]
  matchConditions:
  # An overlay may move the ServiceAccount, or give its name a prefix or a suffix.
  - name: is-the-agent
    expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*berth-agent')
  validations:
  # The API server puts the node's name into the token of each pod.
  - expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
      == object.metadata.name
    message: an agent may write only the NodeLoad of its own node
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-agent
spec:
  policyName: berth-agent
  validationActions: [Deny]
