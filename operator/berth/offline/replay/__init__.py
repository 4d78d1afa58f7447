"""Records a cluster, and plays a history through the planner. `report.py` is the entrance."""
