"""Turns state into decisions. Synchronous; clock and randomness come in as arguments."""
