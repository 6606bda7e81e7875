"""`swacal certify`: the same model as a new run, with guarantees that rest on more labelled data."""

from swacal_ray.calibration.decisions import certify as certified
from swacal_ray.calibration.decisions import with_outcomes
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.commands.derived import Derivation, Write
from swacal_ray.config import Flat, settings_of
from swacal_ray.deploy.adapted_run import copied
from swacal_ray.deploy.labelled import NewData, digests_in
from swacal_ray.errors import InputError
from swacal_ray.methods.card import read_named
from swacal_ray.metrics import Predictions
from swacal_ray.reporting.in_use import describe_adapted
from swacal_ray.reporting.verdict import verdict
from swacal_ray.run.publication import Publication
from swacal_ray.run.shipping import write_card
from swacal_ray.stages.run_folder import PRUNED, REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.store.documents import encode_json

USED = "certified-on.json"
"""The digests of the examples that earlier runs have used, and of those that were added."""


def certify(run: str, data: str, given: Flat) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    source = RunFolder(Folder.at(run).impatient())
    if not source.root.has(REPORT):
        raise InputError(f"{source.root} is not a finished run: it has no {REPORT}.")
    task = Derivation.of(run, {"name": f"{source.name}-certified"} | given, "certify")
    model, wanted, report = task.model, task.settings.decide, source.report()
    if not wanted.needs_calib:
        raise InputError("Say what to certify: decide.max_error, decide.coverage or decide.sensitivity.")

    def fit(new: NewData) -> Write:
        used = digests_in(source) | set(source.root.read_json(USED)["digests"] if source.root.has(USED) else ())
        fresh = new.known[[new.digests[row] not in used for row in new.known]]
        if not len(fresh):
            raise InputError(f"{source.name} has used every example of {data}. A guarantee takes new ones.")
        calib = model.calib.joined(Evidence.of(model.predictions(new.evaluated).take(fresh)))
        rules, refusals = certified(wanted, calib, model.val, model.classes)
        if refusals:
            raise InputError("\n".join(refusals))
        note = f"{len(fresh):,} new example(s) joined calib; {len(new.known) - len(fresh):,} that the run had did not."

        def write(out: Publication) -> Json:
            decisions, card = _with_stored_outcomes(rules, source, report, out), copied(source.model, out)
            if card.reference:
                out.write(f"model/{card.reference}", read_named(source.model, card.reference))
            write_card(card.but(decisions=decisions), {"calib": calib, "val": model.val}, None, out)
            out.write(USED, encode_json({"digests": sorted(used | set(new.digests))}))
            out.write(PRUNED, encode_json({}))  # it has only the one method
            settings = report["settings"] | settings_of(task.settings, *(f"decide.{name}" for name, _ in wanted))
            own = {"decisions": decisions, "notes": [note], "settings": settings, "model_id": model.model_id}
            kept = {key: value for key, value in report.items() if key not in ("checksum", "format", "mlflow")}
            return kept | own | {"splits": report["splits"] | {"calib": len(calib.labels)}, "label_issues": None}

        return write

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
