"""Training as a function of settings, seed and step. Start reading at `loop.py`."""
