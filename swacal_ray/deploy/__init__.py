"""A finished model at work. It needs neither Ray nor MLflow."""
