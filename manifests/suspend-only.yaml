# RBAC cannot grant one field, so this narrows Berth's right to patch jobs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-suspend-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [batch]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [jobs]
    - apiGroups: [jobset.x-k8s.io, kubeflow.org, ray.io, trainer.kubeflow.org]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [jobsets, mpijobs, pytorchjobs, rayclusters, rayjobs, trainjobs]
  matchConditions:
  # Berth is known by its rights, since an overlay that renames it cannot rewrite an expression.
  # The cost limit allows two checks in each.
  - name: may-only-patch-jobs
    expression: >-
      request.userInfo.username.startsWith('system:serviceaccount:')
      && !authorizer.group('batch').resource('jobs').check('update').allowed()
  - name: schedules-berths-gangs
    expression: >-
      authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      && authorizer.group('scheduling.berth.dev').resource('podgroups').subresource('status')
      .check('patch').allowed()
  variables:
  - {name: now, expression: dyn(object)}
  - {name: before, expression: dyn(oldObject)}
  - {name: nowRuns, expression: "dyn(object).spec.?runPolicy.orValue({})"}
  - {name: beforeRuns, expression: "dyn(oldObject).spec.?runPolicy.orValue({})"}
  validations:
  - expression: >-
      [variables.now, variables.before].all(job, job.spec.all(field, field in ['suspend', 'runPolicy']
      || variables.now.spec[?field] == variables.before.spec[?field]))
    message: Berth may change only spec.suspend of a Job
    reason: Forbidden
  # Kubeflow's jobs have it in spec.runPolicy.
  - expression: >-
      [variables.nowRuns, variables.beforeRuns].all(policy, policy.all(field, field == 'suspend'
      || variables.nowRuns[?field] == variables.beforeRuns[?field]))
    message: Berth may change only spec.suspend of a Job
    reason: Forbidden
  # The API server itself changes the three that are named.
  - expression: >-
      [variables.now, variables.before].all(job, job.metadata.all(field,
      field in ['generation', 'managedFields', 'resourceVersion']
      || variables.now.metadata[?field] == variables.before.metadata[?field]))
    message: Berth may change only spec.suspend of a Job
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-suspend-only
spec:
  policyName: berth-suspend-only
  validationActions: [Deny]
