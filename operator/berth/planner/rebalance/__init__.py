"""Moves pods that should not stay where they are, each to a node that is chosen beforehand."""
