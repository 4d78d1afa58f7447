"""Compares claims on room: whose turn it is, whose holds bind, and who may displace whom."""
