"""Reads and checks any model's predictions, so that `metrics` can score them."""
