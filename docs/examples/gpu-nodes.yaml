# Two nodes with 8 GPUs each, and the namespaces of two teams.
apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {pool: gpu, gpu-model: h100}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {pool: gpu, gpu-model: h100}}
status: {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision, labels: {team: vision}}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech, labels: {team: speech}}
