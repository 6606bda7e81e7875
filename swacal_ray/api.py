"""The Python API. Each function imports what it needs, so that none waits for another's libraries.

Where one takes `probs` or `logits`, give either, as (examples, classes): which it is, is never guessed.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swacal_ray.config import Flat, Settings, build, changed, flatten
from swacal_ray.config.load import read_recipe
from swacal_ray.config.recipes import suited
from swacal_ray.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from swacal_ray.deploy.predictor import Predictor
    from swacal_ray.metrics import Predictions
    from swacal_ray.stages.run_folder import RunFolder


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path | str
    """Its folder. One in object storage is text."""
    report: dict[str, Any] = field(repr=False)
    """`report.json`."""
    places: dict[str, str] = field(repr=False)
    """Where to look next."""

    @classmethod
    def open(cls, path: str | Path) -> Run:
        """One that was finished earlier."""
        from swacal_ray.stages.run_folder import RunFolder
        from swacal_ray.store import Folder

        if not (run := RunFolder(Folder.at(path).impatient())).last_report():
            raise InputError(f"{run.root} is not a finished run.")
        return _run(run, {})

    @cached_property
    def model(self) -> Predictor:
        return load(self.path)

    def predictions(self, method: str | None = None, split: str = "test") -> pa.Table:
        """A file of `predictions/`, with `log_probs` however many classes there are. Unless told, the shipped one's."""
        from swacal_ray.deploy.loading import derived
        from swacal_ray.store import Folder

        if (path := f"predictions/{method or self.report['selected']}.{split}.parquet") not in self.report["files"]:
            raise InputError(f"{self.path} has no {path}.")
        return derived(Folder.at(self.path), path)


def train(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> Run:
    """Train, compare every method, and keep the best. The same call again resumes.

    `recipe` is a shipped one's name or a YAML file, and `settings` are such as `{"data.path": "photos/"}`.
    """
    return _train(load_settings(recipe, settings))


def calibrate(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> Run:
    """The same for a model that you have trained, given as `model.checkpoint`. Only the cyclic tail is trained."""
    if not (checked := load_settings(recipe, settings)).model.checkpoint:
        raise InputError("Give the trained weights as model.checkpoint=FILE, and their network as model.name.")
    return _train(checked)


def sweep(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> Run:
    """Search any settings, as in `{"sweep.over.train.lr": "1e-5..1e-3"}`, and keep the best."""
    checked = load_settings(recipe, settings, "eval.extra_methods")
    from swacal_ray.commands.sweep import sweep

    return _run(*sweep(checked))


def adapt(run: Run | str | Path, data: Any, settings: Mapping[str, Any] | None = None) -> Run:
    """A new run, `{"name": NEW}`, in which a finished model is corrected with a few labels from a new place."""
    from swacal_ray.commands.adapt import adapt

    with _labelled(data, settings) as (place, given):
        return _run(*adapt(_place(run), place, given))


def certify(run: Run | str | Path, data: Any, settings: Mapping[str, Any] | None = None) -> Run:
    """A new run with the same model, whose guarantees, such as `{"decide.max_error": 0.02}`, rest on more data."""
    from swacal_ray.commands.certify import certify

    with _labelled(data, settings) as (place, given):
        return _run(*certify(_place(run), place, given))


def evaluate(
    run: Run | str | Path,
    data: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    method: str | None = None,
) -> dict[str, Any]:
    """A finished model's figures on new labelled data, and whether its `promises` hold. `out` is a folder."""
    from swacal_ray.commands.evaluate import evaluate

    with _labelled(data, settings) as (place, given):
        return evaluate(_place(run), place, given, _plain(out), method)


def monitor(
    run: Run | str | Path, inputs: str | Path, *, out: str | Path | None = None, ray: bool | None = None
) -> dict[str, Any]:
    """Whether unlabelled inputs have `drifted` from the model's held-out data, and how. `out` is a folder."""
    from swacal_ray.commands.monitor import monitor

    return monitor(_place(run), os.fspath(inputs), _plain(out), ray)


def promote(run: Run | str | Path, name: str, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Register the model in MLflow, as `champion` unless it is worse. Gives `version`, `promoted` and the `reason`."""
    from swacal_ray.commands.promote import promote

    return promote(_place(run), name, _given(settings))


def compare(*runs: Run | str | Path) -> list[dict[str, Any]]:
    """What `swacal compare --json` prints, for runs, storage folders or patterns."""
    from swacal_ray.commands.compare import pool

    return pool(list(map(_place, runs)))


def runs(storage: str | Path = "runs") -> list[dict[str, Any]]:
    """Each run's `name`, `state`, `date`, `selected` method, `model_id`, test figures and `bytes`."""
    from swacal_ray.commands.runs import runs

    return runs(os.fspath(storage))


def prune(run: Run | str | Path, confirm: Callable[[dict[str, int]], bool] = lambda sizes: True) -> dict[str, int]:
    """Remove what only resuming and the losing methods need. `confirm` first sees the bytes that go, by folder."""
    from swacal_ray.commands.prune import prune

    return prune(_place(run), confirm)


def prepare(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Check and pack the data without training. Returns what it found, which it also saves as `file`."""
    checked = load_settings(recipe, settings)
    from swacal_ray.commands.prepare import prepare

    return prepare(checked)


def doctor(recipe: str | Path = "images", settings: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """Try all that such a job needs. Each finding has its `check`, its `node`, whether it `is_ok`, and a `text`."""
    checked = load_settings(recipe, settings)
    from swacal_ray.commands.doctor import doctor

    return [finding._asdict() for finding in doctor(checked)]


def load(run: Run | str | Path, method: str | None = None) -> Predictor:
    """The selected model of a run folder or of its `model/`, or another `method` of the run."""
    from swacal_ray.deploy.predictor import Predictor

    return Predictor.load(_place(run), method)


def score(
    labels: ArrayLike, *, probs: ArrayLike | None = None, logits: ArrayLike | None = None, bins: int = 15
) -> dict[str, Any]:
    """Accuracy, NLL, Brier score and calibration errors, with intervals and floors, as `swacal score --json` gives."""
    from swacal_ray import metrics

    if bins < 1:
        raise InputError("bins must be at least 1.")
    return metrics.score(_predictions(labels, probs, logits), bins)


def plot_reliability(
    labels: ArrayLike,
    *,
    probs: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    bins: int = 15,
    title: str = "",
) -> Figure:
    """A reliability diagram above a confidence histogram."""
    from swacal_ray.reporting.plots.reliability import reliability

    return reliability({title: score(labels, probs=probs, logits=logits, bins=bins)})


def fit_temperature(labels: ArrayLike, *, probs: ArrayLike | None = None, logits: ArrayLike | None = None) -> float:
    """The number to divide logits by. Fit it on data that the model was not trained on and will not be tested on."""
    from swacal_ray.calibration import temperature

    predictions = _predictions(labels, probs, logits)
    if (predictions.nll == float("inf")).any():
        raise InputError("A true class has a probability of exactly 0, which no temperature can raise. Give logits.")
    return temperature.fit_temperature(predictions.log_probs, predictions.labels)


def load_settings(recipe: str | Path, settings: Mapping[str, Any] | None, *never_inherited: str) -> Settings:
    (shipped, own), words = read_recipe(str(recipe)), _given(settings)
    tables = {key: words[key] for key in ("data.path", "data.manifest") if not isinstance(words.get(key), str | None)}
    given: Flat = own | words | dict.fromkeys(tables)
    shipped = suited(shipped, given)
    if given.get("name"):
        from swacal_ray.run.recorded import with_recorded

        checked = with_recorded(shipped, given, never_inherited)
    else:
        checked = build(shipped | given)
    for table in tables.values():
        checked = changed(checked, _stored(table, checked, checked.cache))
    return checked


def _stored(table: Any, settings: Settings, cache: str) -> Flat:
    from swacal_ray.data.in_memory import stored_table
    from swacal_ray.store import Folder

    return stored_table(table, settings.data, Folder.at(cache) / "tables")


@contextmanager
def _labelled(data: Any, settings: Mapping[str, Any] | None) -> Iterator[tuple[str, Flat]]:
    """Where the data is, and the settings. A table lies in a file for as long as it is needed."""
    if isinstance(data, str | os.PathLike):
        yield os.fspath(data), _given(settings)
        return
    with tempfile.TemporaryDirectory(prefix="swacal-") as scratch:
        places = _stored(data, build(given := _given(settings)), scratch)
        yield places.pop("data.manifest"), given | places


def _place(run: Run | str | Path) -> str:
    return os.fspath(run.path if isinstance(run, Run) else run)


def _given(settings: Mapping[str, Any] | None) -> Flat:
    return {key: _plain(value) for key, value in flatten(settings or {}).items()}


def _plain(value: Any) -> Any:
    """A path as text, and a class or a function as its `module:name`."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if callable(value) and hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _train(settings: Settings) -> Run:
    from swacal_ray.commands.train import train

    return _run(*train(settings))


def _run(folder: RunFolder, places: dict[str, str]) -> Run:
    from swacal_ray.run.inventory import model_id_of

    report = (stored := folder.report()) | {"model_id": model_id_of(folder, stored)}
    return Run(Path(folder.root.url) if folder.root.is_local else folder.root.url, report, places)


def _predictions(labels: ArrayLike, probs: ArrayLike | None, logits: ArrayLike | None) -> Predictions:
    from swacal_ray.scoring.arrays import checked_matrix

    if probs is not None and logits is None:
        return checked_matrix(labels, probs, "probs")
    if logits is not None and probs is None:
        return checked_matrix(labels, logits, "logits")
    raise InputError("Give either probs or logits.")
