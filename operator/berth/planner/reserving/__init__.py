"""The searches for the room that a waiting gang reserves."""
