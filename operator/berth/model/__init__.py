"""Pods, nodes, quantities, selectors and custom resources, as plain values."""
