"""A run: its graph of stages, the executor that works it off, and the results that follow."""
