"""Pools that grow from a template Node. `autoscaler.py` is the entrance."""
