"""Views of a run: the terminal, `report.html` and MLflow. Each is drawn from `report.json` alone."""
