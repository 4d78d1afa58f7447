"""Measurements against kube-scheduler. See docs/performance.md."""
