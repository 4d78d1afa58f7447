"""The indexed state of a cluster, with cheap trial changes."""
