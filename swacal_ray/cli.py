"""The command line: it parses, calls and prints. Imports are late, so that help and settings errors come at once."""

import gc
import json
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from swacal_ray import api
from swacal_ray.config import build
from swacal_ray.config.load import parse_overrides, shipped_recipes
from swacal_ray.errors import InputError, SwacalError
from swacal_ray.redact import redact, redact_uri

if TYPE_CHECKING:
    from swacal_ray.deploy.predictor import Predictor


class _Discreet(TyperGroup):
    """A usage error quotes the words that it is about, and those may hold a password."""

    def make_context(self, info_name: str | None, args: list[str], *rest: Any, **options: Any) -> Any:
        self._words = list(args)
        with self._masking():
            return super().make_context(info_name, args, *rest, **options)

    def invoke(self, ctx: Any) -> Any:
        with self._masking():
            return super().invoke(ctx)

    @contextmanager
    def _masking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                for word in self._words:
                    message = message.replace(word, redact_uri(word))
                vars(error)["message"] = redact(message)
            raise


app = typer.Typer(
    cls=_Discreet,
    help="Train classifiers whose confidence can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Recipe = Annotated[str, typer.Argument(help=f"A YAML file, or one of: {', '.join(shipped_recipes())}.")]
Run = Annotated[str, typer.Argument(help="A run folder, or its model/ folder.")]
Method = Annotated[str | None, typer.Option(help="Another method of the run than the selected one.")]
MaxError = Annotated[float | None, typer.Option(help="Answer only where errors stay under this rate, such as 0.02.")]
Coverage = Annotated[float | None, typer.Option(help="Add sets that hold the truth this often, such as 0.9.")]
Inputs = Annotated[str, typer.Argument(help="A file, a folder, or a table or .txt that lists files.")]
Labelled = Annotated[str, typer.Argument(help="Class folders, or a table of files and labels.")]
Out = Annotated[str | None, typer.Option(help="A folder for the page and the figures.")]
OnRay = Annotated[bool | None, typer.Option(help="Use Ray Data. Unless told, only for many files.")]
Force = Annotated[bool, typer.Option("--force", help="Replace that file even if swacal did not write it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as data.path=photos.")
]


def _ending(*suffixes: str) -> Callable[[str | None], str | None]:
    def check(file: str | None) -> str | None:
        if file and not file.lower().endswith(suffixes):
            raise typer.BadParameter(f"the name must end in {' or '.join(suffixes)}")
        return file

    return check


@app.command()
def train(recipe: Recipe, overrides: Overrides = None) -> None:
    """Train, compare every method, and keep the best. The same command again resumes."""
    _show(api.train(recipe, parse_overrides(overrides or ())))


@app.command()
def calibrate(recipe: Recipe, overrides: Overrides = None) -> None:
    """The same for a model that you have trained, as in model.checkpoint=FILE. Only the cyclic tail is trained."""
    _show(api.calibrate(recipe, parse_overrides(overrides or ())))


@app.command()
def sweep(recipe: Recipe, overrides: Overrides = None) -> None:
    """Try many cycle settings on one trunk, as in sweep.cycle_epochs=0.5,1,2, and keep the best."""
    _show(api.sweep(recipe, parse_overrides(overrides or ())))


@app.command()
def prepare(recipe: Recipe, overrides: Overrides = None) -> None:
    """Check and pack the data without training. Optional: train does it when needed."""
    found = api.prepare(recipe, parse_overrides(overrides or ()))
    from swacal_ray.reporting.terminal import print_data

    print_data(found)


@app.command()
def compare(runs: Annotated[list[str], typer.Argument(help="Run folders.")], as_json: AsJson = False) -> None:
    """Put finished runs in one table, with mean and spread over those that differ only in their seed."""
    from swacal_ray.commands.compare import compare

    compare(runs, as_json)


@app.command()
def predict(
    run: Run,
    inputs: Annotated[list[str], typer.Argument(help="Files, folders, or a table or .txt that lists files.")],
    out: Annotated[str, typer.Option(help="A .parquet or .csv file.", callback=_ending(".parquet", ".csv"))],
    method: Method = None,
    max_error: MaxError = None,
    coverage: Coverage = None,
    by_class: Annotated[bool, typer.Option("--by-class", help="Keep that coverage for each class.")] = False,
    sensitivity: Annotated[float | None, typer.Option(help="Flag this share of one class, such as 0.9.")] = None,
    positive: Annotated[str | None, typer.Option(help="That class. Unless told, the rarer of two.")] = None,
    ray: OnRay = None,
    force: Force = False,
) -> None:
    """Predict with calibrated confidence: a row for each image or clip."""
    from swacal_ray.commands.predict import predict

    model = _load(run, method, out, force)
    decider = model.deciding(max_error, coverage, by_class=by_class, sensitivity=sensitivity, positive=positive)
    predict(decider, inputs, out, ray)


@app.command()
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


@app.command()
def monitor(run: Run, input: Inputs, as_json: AsJson = False, out: Out = None, ray: OnRay = None) -> None:
    """Test whether unlabelled inputs have drifted from the data that the model was calibrated on."""
    findings = api.monitor(run, input, out=out, ray=ray)
    if as_json:
        print(json.dumps(findings))
        return
    from swacal_ray.reporting.in_use import monitor_lines
    from swacal_ray.reporting.terminal import print_lines

    print_lines(monitor_lines(findings))


@app.command()
def adapt(run: Run, data: Labelled, overrides: Overrides = None) -> None:
    """Correct a finished model with a few labels from a new place, as a new run: name=NEW."""
    _show(api.adapt(run, data, parse_overrides(overrides or ())))


@app.command()
def promote(
    run: Run,
    name: Annotated[str, typer.Option(help="The model's name in MLflow's registry.")],
    overrides: Overrides = None,
) -> None:
    """Register a run's model, and make it the champion unless it is worse than the present one."""
    outcome = api.promote(run, name, parse_overrides(overrides or ()))
    print(outcome["reason"])
    raise typer.Exit(0 if outcome["promoted"] else 1)


@app.command()
def export(
    run: Run,
    out: Annotated[
        str, typer.Option(help="An .onnx file, or .pt2 for torch.export.", callback=_ending(".onnx", ".pt2"))
    ],
    method: Method = None,
    force: Force = False,
) -> None:
    """Write the model as one file, with its calibration inside and a free batch size."""
    from swacal_ray.commands.predict import export_to

    export_to(_load(run, method, out, force), out)


@app.command()
def score(
    file: Annotated[str, typer.Argument(help="Predictions as CSV, Parquet or NPZ.")],
    bins: Annotated[int, typer.Option(min=1, max=1000, help="Bins of confidence.")] = 15,
    as_json: AsJson = False,
    plot: Annotated[
        str | None, typer.Option(help="Draw the diagram: .png or .svg.", callback=_ending(".png", ".svg"))
    ] = None,
    force: Force = False,
) -> None:
    """Measure the accuracy and calibration of any model's predictions."""
    from swacal_ray.commands.score import score_file

    score_file(file, bins, as_json, plot, force)


@app.command()
def study(overrides: Overrides = None) -> None:
    """Compare three kinds of confidence network with the softmax, on 36 small synthetic data sets."""
    settings = build({"recipe": "study"} | parse_overrides(overrides or ()))
    from swacal_ray.commands.study import study

    study(settings)


@app.command()
def ui(
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open MLflow on the runs in ./runs, or on those of storage=FOLDER or tracking.uri=URI."""
    settings = build(parse_overrides(overrides or ()))
    from swacal_ray.commands.ui import ui

    ui(settings, port, browser)


def _load(run: str, method: str | None, out: str, force: bool) -> "Predictor":
    from swacal_ray.commands.outputs import check_output

    model = api.load(run, method)
    check_output("--out", out, force)
    return model


def _show(run: api.Run) -> None:
    from swacal_ray.reporting.terminal import print_report

    print_report(run.report, run.places)


def main(arguments: Sequence[str] | None = None) -> None:
    # `ray job stop` ends a job as tidily as Ctrl-C.
    on_terminate, thresholds = signal.signal(signal.SIGTERM, signal.default_int_handler), gc.get_threshold()
    gc.set_threshold(50_000)  # at Python's 700, a fifth of the time to import PyTorch and Ray goes into collecting
    try:
        app(arguments, prog_name="swacal")
    except SwacalError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        gc.freeze()  # else Python spends seconds collecting PyTorch's and MLflow's objects, only to exit
        gc.set_threshold(*thresholds)
