image:
  repository: berth-scheduler  # build it from the Dockerfile, and name your registry here
  tag: ""                      # the chart's appVersion if empty
  digest: ""                   # sha256:..., which then decides what runs
  pullPolicy: ""               # Always, IfNotPresent or Never; Kubernetes' default if empty
  pullSecrets: []              # names of Secrets

schedulerNames: [berth]
dryRun: false                  # write nothing; with [default-scheduler] above, shadow kube-scheduler
logFormat: text                # or json
config: {}                     # what --config takes: HTTP extenders
extraArgs: []
extraEnv: []                   # such as HTTPS_PROXY, in the form of a container's env
extraVolumes: []               # for the certificates that config names
extraVolumeMounts: []

replicas: 2                    # one leads, and the others stand by
resources:
  requests: {cpu: 500m, memory: 256Mi}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []  # by host if empty; one without a labelSelector gets Berth's
commonLabels: {}               # on every object but the CRDs, and on the pods
podLabels: {}
podAnnotations: {}
scheduledBy: default-scheduler # of Berth's own pods; not one of schedulerNames, unless in a dry run

webhooks:
  enabled: true                # routing and the room check
  port: 10250                  # of the pods; the API server and the other replicas must reach it

priorityClass:
  create: true                 # false, to use one that exists, such as system-cluster-critical
  name: ""                     # the release's if empty
  value: 1000000000            # the highest that is not the system's

crds:
  install: true                # they stay when the release is uninstalled

flowSchema:
  create: true                 # serves the Lease at the priority level leader-election

tenants:
  podGroupRoles: true          # admin and edit may manage PodGroups, and view may read them
  readQueues: false            # everyone who is signed in may read Queues

agent:
  enabled: false
  namespace: berth-agent       # apart, since the host's network needs the privileged level
  createNamespace: true
  extraArgs: []
  extraEnv: []
  podLabels: {}
  affinity: {}
  resources:
    requests: {cpu: 10m, memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]

# These two need the Prometheus Operator's CRDs. The labels are those that it selects by.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

dashboard:
  enabled: false               # a ConfigMap for Grafana's sidecar
  labels: {grafana_dashboard: "1"}
