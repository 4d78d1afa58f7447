"""Why work waits, as typed causes, and the words for each."""
