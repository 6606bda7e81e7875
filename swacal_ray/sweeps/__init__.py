"""A sweep is a run with many branches. Nothing here knows about Ray."""
