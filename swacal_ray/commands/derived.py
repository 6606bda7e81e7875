"""What `adapt` and `certify` share: a new run, made from a finished model and new labelled data."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from swacal_ray.calibration.decisions import wanted_by
from swacal_ray.cluster.places import check_outlives_job
from swacal_ray.config import Flat, Settings, changed, fingerprint
from swacal_ray.deploy.labelled import NewData, read_new, settings_for, splits_in
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError, some
from swacal_ray.events import Notice, Status
from swacal_ray.metrics import Ints
from swacal_ray.reporting.progress import Display
from swacal_ray.reporting.records import model_record
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.run.publication import Publication
from swacal_ray.stages.run_folder import PAGE, REPORT, USED, RunFolder
from swacal_ray.store import Folder, Json, check_writable
from swacal_ray.store.documents import encode_json
from swacal_ray.store.lease import Lease

Write = Callable[[Publication], Json]
"""Stores the model and the predictions, and returns the report."""


@dataclass(frozen=True)
class Derivation:
    source: RunFolder
    model: Predictor
    settings: Settings

    @classmethod
    def of(cls, run: str, given: Flat, recipe: str) -> "Derivation":
        """Unless told, the new run lies beside the old one, and makes the same promises."""
        source, model = RunFolder(Folder.at(run)), Predictor.load(run).on_best_device()
        beside = {"storage": Folder.holding(source.root.url)[0].url} if source.config() else {}
        further = "name", "storage", "decide.", "tracking.", *["eval.unknown_share"] * (recipe == "adapt")
        promised = wanted_by(model.decisions)
        if given.keys() & (answering := {"decide.max_error", "decide.min_confidence"}):
            promised |= dict.fromkeys(answering)
        settings = changed(settings_for(source, model, beside | promised | given, *further), {"recipe": recipe})
        check_outlives_job(settings)
        check_writable(Folder.at(settings.storage), "storage", exclusively=True)
        return cls(source, model, settings)

    def make(
        self, data: str, fit: Callable[[NewData], tuple[Write, Ints]], describe: Callable[[Json], tuple[str, str]]
    ) -> tuple[RunFolder, dict[str, str]]:
        """The finished run, and where to look next.

        `fit` also says which rows it only tests on. `describe` gives a report's verdict and its page.
        """
        began, settings, source = time.monotonic(), self.settings, self.source
        target = RunFolder(Folder.at(settings.storage) / str(settings.name))
        if target.root.url == source.root.url or (target.root.names() and not target.is_adapted):
            raise InputError(f"{target.root} exists. This makes a new run, so choose another name.")
        with Display() as display, Tracker(settings, display) as tracker:
            new = read_new(data, settings, source, self.model, display, only_test=False)
            strangers = sorted({example.label for example in new.examples} - set(self.model.classes))
            notes = new.notes + [f"Left out classes that the model lacks: {some(strangers)}."] * bool(strangers)
            for note in notes:
                display(Notice(note))
            identity = {"data": new.fingerprint, "adapted from": fingerprint(self.model.model_id, settings.recipe)}
            target.check_identity(identity, label := f"{len(new.examples):,} examples ({new.fingerprint})")
            display(Status("Fitting"))
            write, tested = fit(new)
            splits = dict.fromkeys(new.digests, "calib") | {new.digests[row]: "test" for row in tested}
            with Lease(target.root, lambda text: display(Notice(text))) as lease:
                target.check_identity(identity, label)  # another job may have written it meanwhile
                out = Publication(guarded := RunFolder(replace(target.root, guard=lease.confirm)))
                guarded.record(settings, {"data": label, "identity": identity, "adapted_from": source.name})
                out.write(USED, encode_json({"splits": splits | splits_in(source)}))
                report = write(out) | {"name": target.name, "data_notes": notes, "files": out.files}
                report["cost"] = {"train_steps": 0, "seconds": time.monotonic() - began}
                report["verdict"], page = describe(report)
                guarded.write_page(page)
                out.remove_former()
                guarded.root.write_json(REPORT, report)
            run_id = tracker.finish(model_record(target, target.report()), [])
        places = {"Report": str(target.root / PAGE), "Model": str(target.model)}
        return target, places | ({"Run id": run_id, "Serve": tracker.serving(run_id)} if run_id else {})
