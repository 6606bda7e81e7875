"""`swacal certify`: the same model as a new run, with guarantees that rest on more labelled data."""

import numpy as np

from swacal_ray.calibration.decisions import certify as certified
from swacal_ray.calibration.decisions import with_outcomes
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.commands.derived import Derivation, Write
from swacal_ray.config import Flat, settings_of
from swacal_ray.deploy.adapted_run import copied
from swacal_ray.deploy.labelled import NewData, splits_in
from swacal_ray.errors import InputError
from swacal_ray.methods.card import read_named
from swacal_ray.metrics import Ints, Predictions
from swacal_ray.reporting.in_use import describe_adapted
from swacal_ray.reporting.verdict import verdict
from swacal_ray.run.publication import Publication
from swacal_ray.run.shipping import write_card
from swacal_ray.stages.run_folder import PRUNED, REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.store.documents import encode_json


def certify(run: str, data: str, given: Flat) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    source = RunFolder(Folder.at(run).impatient())
    if not source.root.has(REPORT):
        raise InputError(f"{source.root} is not a finished run: it has no {REPORT}.")
    task = Derivation.of(run, {"name": f"{source.name}-certified"} | given, "certify")
    model, wanted, report = task.model, task.settings.decide, source.report()
    if not wanted.needs_calib:
        raise InputError("Say what to certify: decide.max_error, decide.coverage or decide.sensitivity.")

    def fit(new: NewData) -> tuple[Write, Ints]:
        used, units = splits_in(source), new.evaluated.plain.units
        fresh = new.known[~np.isin(units[new.known], units[[digest in used for digest in new.digests]])]
        if not len(fresh):
            raise InputError(
                f"{source.name} has used every example of {data}, or its group or a copy. A guarantee takes new ones."
            )
        calib = model.calib.joined(Evidence.of(model.predictions(new.evaluated).take(fresh)))
        rules, refusals = certified(wanted, calib, model.val, model.classes)
        if refusals:
            raise InputError("\n".join(refusals))
        note = f"{len(fresh):,} new example(s) joined calib; {len(new.known) - len(fresh):,} were not new."

        def write(out: Publication) -> Json:
            decisions, card = _with_stored_outcomes(rules, source, report, out), copied(source.model, out)
            if card.reference:
                out.write(f"model/{card.reference}", read_named(source.model, card.reference))
            write_card(card.but(decisions=decisions), {"calib": calib, "val": model.val}, None, out)
            out.write(PRUNED, encode_json({}))  # it has only the one method
            settings = report["settings"] | settings_of(task.settings, *(f"decide.{name}" for name, _ in wanted))
            own = {"decisions": decisions, "notes": [note], "settings": settings, "model_id": model.model_id}
            kept = {key: value for key, value in report.items() if key not in ("checksum", "format", "mlflow")}
            return kept | own | {"splits": report["splits"] | {"calib": len(calib.labels)}, "label_issues": None}

        return write, fresh[:0]

    return task.make(data, fit, _describe)


def _with_stored_outcomes(rules: Json, source: RunFolder, report: Json, out: Publication) -> Json:
    """The shipped method's predictions go along."""
    for split in ("val", "test", "shift"):
        if (path := f"predictions/{report['selected']}.{split}.parquet") in report["files"]:
            out.write(path, source.root.read(path))
            stored = Predictions.from_table(source.root.read_table(path))
            rules = rules if split == "val" else with_outcomes(rules, stored, report["classes"], split)
    return rules


def _describe(report: Json) -> tuple[str, str]:
    from swacal_ray.reporting.page import render_page  # Matplotlib is slow to import

    if "adapted_from" in report:
        return describe_adapted(report)
    return (text := verdict(report)), render_page(report | {"verdict": text})
