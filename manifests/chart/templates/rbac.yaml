{{- $name := include "berth.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "berth.ownLabels" . | nindent 2 }}
rules:
{{- range include "berth.rules" . | fromYamlArray }}
{{- /* A dry run may only read, and have tokens reviewed. */}}
{{- if and (include "berth.isDryRun" $) (not (hasSuffix "reviews" (first .resources))) }}
{{- $_ := set . "verbs" (without .verbs "create" "delete" "patch" "update") }}
{{- end }}
{{- if .verbs }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- define "berth.rules" }}
- apiGroups: [""]
  resources: [namespaces, nodes]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete]
- apiGroups: [""]
  resources: [pods/binding, pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# Their selectors say which pods to spread apart by default.
- apiGroups: [""]
  resources: [replicationcontrollers, services]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [list, watch]
# A Job may be a gang. One that Berth displaces is suspended, and then resumed.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, patch]
# So may the job frameworks' workloads, whose CRDs the server need not have.
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, patch]
- apiGroups: [kubeflow.org]
  resources: [mpijobs, pytorchjobs]
  verbs: [get, list, watch, patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch, patch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs]
  verbs: [get, list, watch, patch]
- apiGroups: [ray.io]
  resources: [rayservices]
  verbs: [list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
# Another project's PodGroup may name a class.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch, patch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
# Berth makes and deletes only the claims that serve extended resources.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/binding, resourceclaims/status]
  verbs: [patch, update]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
# For NodeUsage, and rebalancing by usage. metrics-server need not be installed.
- apiGroups: [metrics.k8s.io]
  resources: [nodes]
  verbs: [list]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- apiGroups: [scheduling.berth.dev]
  resources: [nodeloads, queues]
  verbs: [list, watch]
- apiGroups: [scheduling.berth.dev]
  resources: [schedulingpolicies]
  verbs: [get, list, watch]
- apiGroups: [scheduling.berth.dev]
  resources: [podgroups/status, queues/status, schedulingpolicies/status]
  verbs: [patch]
# The others are what job frameworks write. The server need not have them.
- apiGroups: [scheduling.berth.dev, scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [compositepodgroups]
  verbs: [get, list, watch]
# Berth makes the PodGroups of workloads, and deletes those of groups that are scaled away.
- apiGroups: [scheduling.berth.dev]
  resources: [podgroups]
  verbs: [create, patch, delete]
# For gangs.provisioning. The server need not have ProvisioningRequests.
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [list, watch, create, delete]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, create, delete]
# Under the scheduler name volcano, it writes the phase that frameworks wait for.
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, podgroups/status]
  verbs: [patch]
# Who leads for each scheduler name, in kube-system.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [scheduling.berth.dev]
  verbs: [create, get, update]
{{- with include "berth.webhooks" . }}
# Berth writes the rules and the certificates of its own two webhooks.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ . }}]
  verbs: [get, patch]
{{- end }}
# To find out whether a token may read /metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: {{ if include "berth.isDryRun" . }}[get]{{ else }}[create, get, update]{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- include "berth.ownLabels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
