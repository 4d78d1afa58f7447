"""Plays a history through the planner. `report.py` is the entrance."""
