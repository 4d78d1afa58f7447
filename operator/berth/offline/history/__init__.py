"""Records a cluster over time, and reads such a history into an index."""
