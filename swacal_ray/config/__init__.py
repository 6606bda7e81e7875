"""Settings: what they are, how they are read, and which stage of a run each belongs to."""
