"""What each command does, from checked settings on. Slow libraries are imported only once they are needed."""
