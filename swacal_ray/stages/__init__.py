"""What a method builds on: the plan of a run, and the stages that train or derive networks."""
