"""Plays a cluster around the planner on a simulated clock. `engine.py` is the entrance."""
