"""The commands that train, or get ready to."""

from functools import partial

import typer

from swacal_ray import api
from swacal_ray.cli.app import (
    Overrides,
    Recipe,
    app,
    show,
)
from swacal_ray.config import build
from swacal_ray.config.load import parse_overrides

command = partial(app.command, rich_help_panel="Train")


@command()
def train(recipe: Recipe, overrides: Overrides = None) -> None:
    """Train, compare every method, and keep the best. The same command again resumes."""
    show(api.train(recipe, parse_overrides(overrides or ())))


@command()
def calibrate(recipe: Recipe, overrides: Overrides = None) -> None:
    """The same for a model that you have trained, as in model.checkpoint=FILE. Only the cyclic tail is trained."""
    show(api.calibrate(recipe, parse_overrides(overrides or ())))


@command()
def sweep(recipe: Recipe, overrides: Overrides = None) -> None:
    """Search any settings, as in sweep.over.train.lr=1e-5..1e-3 or sweep.cycle_epochs=1,2, and keep the best."""
    show(api.sweep(recipe, parse_overrides(overrides or ())))


@command()
def prepare(recipe: Recipe, overrides: Overrides = None) -> None:
    """Check and pack the data without training. Optional: train does it when needed."""
    found = api.prepare(recipe, parse_overrides(overrides or ()))
    from swacal_ray.reporting.terminal import print_data

    print_data(found)


@command()
def doctor(overrides: Overrides = None) -> None:
    """Check each node, the data, the storage, MLflow and the weights. A recipe may come before the settings."""
    words = overrides or []
    recipe, words = (words[0], words[1:]) if words and "=" not in words[0] else ("images", words)
    findings = api.doctor(recipe, parse_overrides(words))
    from swacal_ray.reporting.terminal import print_findings

    print_findings(findings)
    raise typer.Exit(0 if all(finding["is_ok"] for finding in findings) else 1)


@command()
def study(overrides: Overrides = None) -> None:
    """Compare three kinds of confidence network with the softmax, on 36 small synthetic data sets."""
    settings = build({"recipe": "study"} | parse_overrides(overrides or ()))
    from swacal_ray.commands.study import study

    study(settings)
