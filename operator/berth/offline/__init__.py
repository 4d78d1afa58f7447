"""The planner on manifests: simulate, explain, validate and snapshot. It writes nothing."""
