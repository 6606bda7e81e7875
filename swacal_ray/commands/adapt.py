"""`swacal adapt`: a new run from a finished one and a few labels from a new place."""

import time
from dataclasses import replace

import numpy as np

from swacal_ray.calibration.decisions import wanted_by
from swacal_ray.calibration.novelty import UNKNOWN_SHARE
from swacal_ray.cluster.places import check_outlives_job
from swacal_ray.config import Flat, Settings, changed, fingerprint, settings_of
from swacal_ray.deploy.adapted_run import results_of
from swacal_ray.deploy.adapting import adapt as fit
from swacal_ray.deploy.labelled import NewData, read_new, settings_for
from swacal_ray.deploy.loading import load_reference, model_folder
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError, some
from swacal_ray.events import Notice, Status
from swacal_ray.reporting.in_use import adapted_page, adapted_verdict
from swacal_ray.reporting.progress import Display
from swacal_ray.reporting.records import model_record
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.run.publication import Publication
from swacal_ray.stages.run_folder import PAGE, REPORT, RunFolder
from swacal_ray.store import Folder, check_writable
from swacal_ray.store.lease import Lease


def adapt(run: str, data: str, given: Flat) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    began, source, model = time.monotonic(), RunFolder(Folder.at(run)), Predictor.load(run).on_best_device()
    settings, old = _settings(source, model, given), load_reference(source.root).labelled
    target = RunFolder(Folder.at(settings.storage) / str(settings.name))
    if target.root.url == source.root.url or (target.root.names() and not target.is_adapted):
        raise InputError(f"{target.root} exists. Adapting makes a new run, so choose another name.")
    with Display() as display, Tracker(settings, display) as tracker:
        new = read_new(data, settings, source, model, display, only_test=False)
        for note in _notes(new, model):
            display(Notice(note))
        identity = {"data": new.fingerprint, "adapted from": fingerprint(model.module.spec.model_dump(mode="json"))}
        target.check_identity(identity, label := f"{len(new.examples):,} examples ({new.fingerprint})")

        display(Status("Adapting"))
        splits = np.array([new.examples[row].split for row in new.known])
        is_test = (splits == "test") & (splits != "test").any()
        fitting, test = (new.evaluated.take(new.known[rows]) for rows in (~is_test, is_test))
        share = settings.eval.unknown_share or UNKNOWN_SHARE
        adapted = fit(model, old, fitting, splits[~is_test] == "calib", settings.decide, share)

        with Lease(target.root, lambda text: display(Notice(text))) as lease:
            target.check_identity(identity, label)  # another job may have written it meanwhile
            out = Publication(guarded := RunFolder(replace(target.root, guard=lease.confirm)))
            guarded.record(settings, {"data": label, "identity": identity, "adapted_from": source.name})
            tested, bins = test if is_test.any() else None, settings.eval.bins
            report = results_of(adapted, model_folder(source.root), tested, settings.decide, bins, out)
            report |= {"name": target.name, "adapted_from": source.name, "data_notes": _notes(new, model)}
            report |= {"code": {}, "speed": None, "label_issues": None}
            report["settings"] = settings_of(settings, "seed", "eval.bins", "eval.unknown_share", *_decisions(settings))
            report["cost"] = {"train_steps": 0, "seconds": time.monotonic() - began}
            report |= {"verdict": adapted_verdict(report), "files": out.files}
            guarded.write_page(adapted_page(report))
            out.remove_former()
            guarded.root.write_json(REPORT, report)
        tracker.finish(model_record(target, target.report()), [])
    return target, {"Report": str(target.root / PAGE), "Model": str(target.model)}


def _settings(source: RunFolder, model: Predictor, given: Flat) -> Settings:
    """Unless told, the new run lies beside the old one, and makes the same promises."""
    if not given.get("name"):
        raise InputError("Give the new run a name, as in name=site-b.")
    beside = {"storage": Folder.holding(source.root.url)[0].url} if source.config() else {}
    further = "name", "storage", "decide.", "eval.unknown_share", "tracking."
    settings = changed(
        settings_for(source, model, beside | wanted_by(model.decisions) | given, *further), {"recipe": "adapt"}
    )
    check_outlives_job(settings)
    check_writable(Folder.at(settings.storage), "storage", exclusively=True)
    return settings


def _decisions(settings: Settings) -> list[str]:
    return [f"decide.{name}" for name, _ in settings.decide]


def _notes(new: NewData, model: Predictor) -> list[str]:
    strangers = sorted({example.label for example in new.examples} - set(model.classes))
    return new.notes + [f"Left out classes that the model lacks: {some(strangers)}."] * bool(strangers)
