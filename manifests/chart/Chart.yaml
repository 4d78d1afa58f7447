apiVersion: v2
name: berth
description: A Kubernetes scheduler and descheduler, configured by custom resources
type: application
version: 0.1.0
appVersion: 0.1.0
