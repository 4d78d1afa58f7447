"""A real control plane on loopback, for the demo, for trying things and for tests."""
