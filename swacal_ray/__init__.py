"""Train classifiers whose confidence can be trusted."""

__version__ = "0.1.0.dev0"
