apiVersion: v2
name: berth
description: A Kubernetes scheduler and descheduler, configured by custom resources
type: application
version: 0.2.0
appVersion: 0.2.0
