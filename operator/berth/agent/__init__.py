"""`berth agent`: measures the node that it runs on, and keeps its NodeLoad."""
