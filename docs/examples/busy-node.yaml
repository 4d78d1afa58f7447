# Two nodes, of which one runs all three replicas of a ReplicaSet.
apiVersion: v1
kind: Node
metadata: {name: a}
status: {allocatable: {cpu: 10, memory: 32Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: b}
status: {allocatable: {cpu: 10, memory: 32Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  schedulerName: berth
  nodeName: a
  containers: [{name: main, image: nginx, resources: {requests: {cpu: 3}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  schedulerName: berth
  nodeName: a
  containers: [{name: main, image: nginx, resources: {requests: {cpu: 3}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-3
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  schedulerName: berth
  nodeName: a
  containers: [{name: main, image: nginx, resources: {requests: {cpu: 3}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
