# A change for two-days.json: each team is guaranteed a part of the 32 GPUs, and may borrow the rest.
apiVersion: scheduling.berth.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: vision}}
  quotas:
  - guaranteed: {nvidia.com/gpu: 16}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: Queue
metadata:
  name: speech
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: speech}}
  quotas:
  - guaranteed: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: Queue
metadata:
  name: search
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: search}}
  quotas:
  - guaranteed: {nvidia.com/gpu: 8}
