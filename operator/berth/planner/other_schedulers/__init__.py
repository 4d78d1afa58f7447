"""What lets Berth share a cluster with other schedulers: routing, the room check, shadowing."""
