"""The commands that look at runs and predictions, and tidy up."""

import json
from functools import partial
from typing import Annotated

import typer

from swacal_ray import api
from swacal_ray.cli.app import (
    AsJson,
    Force,
    Overrides,
    app,
    ending,
)
from swacal_ray.config import build
from swacal_ray.config.load import parse_overrides

command = partial(app.command, rich_help_panel="Look and tidy up")


@command()
def runs(
    storage: Annotated[str, typer.Argument(help="The folder of the runs.")] = "runs", as_json: AsJson = False
) -> None:
    """List the runs with their state, date, shipped method, figures and size."""
    from swacal_ray.reporting.comparison import print_runs

    found = api.runs(storage)
    print(json.dumps(found)) if as_json else print_runs(found)


@command()
def compare(
    runs: Annotated[list[str], typer.Argument(help="Run folders, a storage folder, or a pattern such as 'runs/a*'.")],
    as_json: AsJson = False,
) -> None:
    """Say which run ships the better model, and give mean and spread over runs that differ only in their seed."""
    from swacal_ray.commands.compare import compare

    compare(runs, as_json)


@command()
def prune(
    run: Annotated[str, typer.Argument(help="A finished run, or STORAGE/.cache for all packs that no run uses.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Remove what only resuming and the losing methods need. The model, the report and the predictions stay."""
    from swacal_ray.commands.prune import what_is_given_up
    from swacal_ray.reporting.comparison import print_sizes

    def confirm(sizes: dict[str, int]) -> bool:
        print_sizes(sizes)
        for loss in what_is_given_up(run):
            print(loss)
        try:
            return yes or typer.confirm("Remove these?")
        except typer.Abort:  # nobody is there to answer
            print("\nAdd --yes to remove them.")
            return False

    print("Removed." if api.prune(run, confirm) else "Nothing was removed.")


@command()
def score(
    file: Annotated[str, typer.Argument(help="Predictions as CSV, Parquet or NPZ.")],
    bins: Annotated[int, typer.Option(min=1, max=1000, help="Bins of confidence.")] = 15,
    as_json: AsJson = False,
    plot: Annotated[
        str | None, typer.Option(help="Draw the diagram: .png or .svg.", callback=ending(".png", ".svg"))
    ] = None,
    force: Force = False,
) -> None:
    """Measure the accuracy and calibration of any model's predictions."""
    from swacal_ray.commands.score import score_file

    score_file(file, bins, as_json, plot, force)


@command()
def ui(
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open MLflow on the runs in ./runs, or on those of storage=FOLDER or tracking.uri=URI."""
    settings = build(parse_overrides(overrides or ()))
    from swacal_ray.commands.ui import ui

    ui(settings, port, browser)
