"""Views of a run: the terminal, `report.html` and MLflow. Every number in them comes from `report.json`."""
