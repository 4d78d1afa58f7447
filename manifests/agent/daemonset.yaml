apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: berth-agent
  labels:
    app.kubernetes.io/name: berth-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth-agent
    spec:
      serviceAccountName: berth-agent
      hostNetwork: true  # to see the node's interfaces; it listens on nothing
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: berth-scheduler:0.2.0
        args: [agent]
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        resources:
          requests: {cpu: 10m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
