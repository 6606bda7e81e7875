"""Training as a function of settings, seed and step. Nothing here knows about Ray."""
