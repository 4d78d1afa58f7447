"""Berth, a Kubernetes scheduler. Its interface is the command line: no Python name is public."""
