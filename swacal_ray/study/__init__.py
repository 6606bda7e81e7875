"""The study of "Experiments with confidence determining networks" (George3d6). Nothing here knows about Ray."""
