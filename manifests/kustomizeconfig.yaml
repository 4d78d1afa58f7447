# Lets the FlowSchema follow the ServiceAccount, a binding its policy, and Berth its webhooks,
# when an overlay moves or renames them.
namespace:
- {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/namespace, create: true}
nameReference:
- kind: ServiceAccount
  fieldSpecs:
  - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/name}
- kind: ValidatingWebhookConfiguration
  fieldSpecs:
  - {kind: ClusterRole, path: rules/resourceNames}
  - {kind: Deployment, path: spec/template/spec/containers/args}
- kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - {kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
