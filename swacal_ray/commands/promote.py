"""`swacal promote`: registers a model, and makes it the champion unless it is worse than the present one."""

import tempfile
from contextlib import suppress

import numpy as np
import pyarrow as pa

from swacal_ray.config import Flat, Settings
from swacal_ray.deploy.contest import Outcome, contest, record_of
from swacal_ray.deploy.labelled import read_new, settings_for
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError
from swacal_ray.events import Emit, Notice
from swacal_ray.metrics import Predictions
from swacal_ray.reporting.progress import Display
from swacal_ray.reporting.registry import CHAMPION, Registry
from swacal_ray.reporting.tracking_uri import OFF
from swacal_ray.stages.run_folder import REPORT, RunFolder
from swacal_ray.store import Folder, Json


def promote(location: str, name: str, given: Flat) -> Json:
    run, model = RunFolder(Folder.at(location)), Predictor.load(location)
    if not run.root.has(REPORT):
        raise InputError(f"{run.root} is not a finished run: it has no {REPORT}.")
    defaults = {"storage": Folder.holding(location)[0].url}
    defaults |= {"tracking.uri": ""} if run.config()["tracking"]["uri"] == OFF else {}
    settings = settings_for(run, model, defaults | given, "storage", "tracking.", "data.manifest")
    if settings.tracking.uri == OFF:
        raise InputError("Promoting needs MLflow, so give another tracking.uri than off.")

    with Display() as display, Registry(settings, display) as registry, registry.explaining():
        data = settings.data.manifest or settings.data.path
        ours = _on_new_data(model, data, settings, run, display) if data else _on_val(run, model)
        version = registry.register(name, run, run.report(), _on_val(run, model))
        champion = registry.champion(name)
        if not champion or str(champion.version) == str(version.version):
            outcome = Outcome(True, "it already was" if champion else "there was none before")
        elif not (stored := registry.held_out(champion)):
            outcome = Outcome(False, f"swacal did not register version {champion.version}, and cannot test it")
        else:
            theirs, classes = stored
            with tempfile.TemporaryDirectory() as scratch:
                if data:
                    rival = Predictor.load(registry.download(champion, scratch))
                    theirs = _on_new_data(rival, data, settings, RunFolder(Folder.at(scratch)), display)
            outcome = contest(ours, theirs, set(classes) - set(model.classes))
        standing = f"the {CHAMPION}" if outcome.passes else f"not the {CHAMPION}"
        reason = f"Version {version.version} of {name} is {standing}: {outcome.reason}."
        registry.conclude(version, outcome.passes, reason)
    return {"name": name, "version": int(version.version), "promoted": outcome.passes, "reason": reason}


def _on_val(run: RunFolder, model: Predictor) -> pa.Table:
    """`test` only reports, so it has no part in this choice. An adapted run has stored no `val`."""
    with suppress(FileNotFoundError):
        table = run.predictions.read_table(f"{model.method}.val.parquet")
        digests = table["digest"].to_pylist() if "digest" in table.column_names else None
        return record_of(Predictions.from_table(table), model.classes, digests)
    return record_of(Predictions([], np.empty(0, np.int64), np.empty((0, 2)), np.empty(0, np.int64)), model.classes)


def _on_new_data(model: Predictor, data: str, settings: Settings, run: RunFolder, emit: Emit) -> pa.Table:
    new = read_new(data, settings, run, model.on_best_device(), emit, only_test=True)
    for note in new.notes:
        emit(Notice(note))
    return record_of(model.predictions(new.evaluated).take(new.known), model.classes)
