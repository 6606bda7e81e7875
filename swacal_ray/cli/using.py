"""The commands that put a finished model to work."""

import json
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from swacal_ray import api
from swacal_ray.cli.app import (
    AsJson,
    ByClass,
    Coverage,
    Force,
    Inputs,
    Labelled,
    MaxError,
    Method,
    MinConfidence,
    OnRay,
    Out,
    Overrides,
    Positive,
    Run,
    Sensitivity,
    app,
    ending,
    show,
)
from swacal_ray.config.load import parse_overrides

if TYPE_CHECKING:
    from swacal_ray.deploy.predictor import Predictor

command = partial(app.command, rich_help_panel="Use a model")


@command()
def predict(
    run: Run,
    inputs: Annotated[list[str], typer.Argument(help="Files, folders, or a table or .txt that lists files.")],
    out: Annotated[str, typer.Option(help="A .parquet or .csv file.", callback=ending(".parquet", ".csv"))],
    method: Method = None,
    max_error: MaxError = None,
    min_confidence: MinConfidence = None,
    coverage: Coverage = None,
    by_class: ByClass = False,
    sensitivity: Sensitivity = None,
    positive: Positive = None,
    ray: OnRay = None,
    force: Force = False,
) -> None:
    """Predict with calibrated confidence: a row for each image or clip."""
    from swacal_ray.commands.predict import predict

    model = _load(run, method, out, force).deciding(
        max_error,
        coverage,
        by_class=by_class,
        sensitivity=sensitivity,
        positive=positive,
        min_confidence=min_confidence,
    )
    predict(model, inputs, out, ray)


@command()
def export(
    run: Run,
    out: Annotated[
        str, typer.Option(help="An .onnx file, or .pt2 for torch.export.", callback=ending(".onnx", ".pt2"))
    ],
    method: Method = None,
    max_error: MaxError = None,
    min_confidence: MinConfidence = None,
    coverage: Coverage = None,
    by_class: ByClass = False,
    sensitivity: Sensitivity = None,
    positive: Positive = None,
    named: Annotated[
        bool, typer.Option("--named", help="A .pt2 file gives a dict, as it does with any decision.")
    ] = False,
    force: Force = False,
) -> None:
    """Write the model as one file, with its calibration and its decisions inside."""
    from swacal_ray.commands.predict import export_to

    model = _load(run, method, out, force).deciding(
        max_error,
        coverage,
        by_class=by_class,
        sensitivity=sensitivity,
        positive=positive,
        min_confidence=min_confidence,
    )
    export_to(model, out, named or any(one is not None for one in (max_error, min_confidence, coverage, sensitivity)))


@command()
def evaluate(
    run: Run,
    data: Labelled,
    overrides: Overrides = None,
    as_json: AsJson = False,
    out: Out = None,
    method: Method = None,
) -> None:
    """Measure a finished model on new labelled data, and check each of its promises there."""
    figures = api.evaluate(run, data, parse_overrides(overrides or ()), out=out, method=method)
    if as_json:
        print(json.dumps(figures))
        return
    from swacal_ray.reporting.in_use import evaluation_lines
    from swacal_ray.reporting.terminal import print_lines, print_scores

    print_scores(figures, "")
    print_lines(evaluation_lines(figures))


@command()
def monitor(run: Run, input: Inputs, as_json: AsJson = False, out: Out = None, ray: OnRay = None) -> None:
    """Test whether unlabelled inputs have drifted from the data that the model was calibrated on."""
    findings = api.monitor(run, input, out=out, ray=ray)
    if as_json:
        print(json.dumps(findings))
        return
    from swacal_ray.reporting.in_use import monitor_lines
    from swacal_ray.reporting.terminal import print_lines

    print_lines(monitor_lines(findings))


@command()
def adapt(run: Run, data: Labelled, overrides: Overrides = None) -> None:
    """Correct a finished model with a few labels from a new place, as a new run: name=NEW."""
    show(api.adapt(run, data, parse_overrides(overrides or ())))


@command()
def certify(run: Run, data: Labelled, overrides: Overrides = None) -> None:
    """Give a finished model a guarantee, such as decide.max_error=0.02, from more labelled data. Makes a new run."""
    show(api.certify(run, data, parse_overrides(overrides or ())))


@command()
def promote(
    run: Run,
    name: Annotated[str, typer.Option(help="The model's name in MLflow's registry.")],
    overrides: Overrides = None,
) -> None:
    """Register a run's model, and make it the champion unless it is worse than the present one."""
    outcome = api.promote(run, name, parse_overrides(overrides or ()))
    print(outcome["reason"])
    raise typer.Exit(0 if outcome["promoted"] else 1)


def _load(run: str, method: str | None, out: str, force: bool) -> "Predictor":
    from swacal_ray.commands.outputs import check_output
    from swacal_ray.stages.run_folder import CONFIG, REPORT
    from swacal_ray.store import Folder

    model, root = api.load(run, method), Folder.at(run)
    if root.has(CONFIG) and not root.has(REPORT):
        print(f"{root} is not finished, so a better model may yet take this one's place.")
    check_output("--out", out, force)
    return model
