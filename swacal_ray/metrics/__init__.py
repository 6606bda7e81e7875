"""Metrics see only a table of predictions, so every figure can be recomputed from stored files."""
