"""The operator: feeds the planner and carries its decisions out."""
