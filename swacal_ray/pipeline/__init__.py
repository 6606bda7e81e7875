"""The flow of a run, from settings to a report: what to train, the workers' part, and the conclusion."""
