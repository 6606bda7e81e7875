"""`swacal promote`: registers a model, and makes it the champion unless it is worse than the present one."""

import tempfile

import pyarrow as pa

from swacal_ray.config import Flat, Settings
from swacal_ray.deploy.contest import Outcome, contest
from swacal_ray.deploy.labelled import read_new, settings_for
from swacal_ray.deploy.pairing import record_of, stored_record
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError
from swacal_ray.events import Emit, Notice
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
        on_val = stored_record(run, run.report(), "val")  # `test` only reports, so it has no part in this choice
        ours = _on_new_data(model, data, settings, run, display) if data else on_val
        version = registry.register(name, run, run.report(), on_val)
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


def _on_new_data(model: Predictor, data: str, settings: Settings, run: RunFolder, emit: Emit) -> pa.Table:
    new = read_new(data, settings, run, model.on_best_device(), emit, only_test=True)
    for note in new.notes:
        emit(Notice(note))
    return record_of(model.predictions(new.evaluated).take(new.known), model.classes)
