"""What the cluster's controllers would make of new manifests."""
