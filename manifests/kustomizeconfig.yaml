# Lets the FlowSchema follow the ServiceAccount, and a binding its policy, when an overlay
# moves or renames them.
namespace:
- {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/namespace, create: true}
nameReference:
- kind: ServiceAccount
  fieldSpecs:
  - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/name}
- kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - {kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
