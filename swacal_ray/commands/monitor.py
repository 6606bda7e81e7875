"""`swacal monitor`: whether unlabelled inputs are still of the kind that a model was calibrated for."""

from collections.abc import Callable
from functools import partial

from swacal_ray.commands.outputs import OutputFolder
from swacal_ray.commands.predict import in_parts
from swacal_ray.deploy.drift import Monitor, Seen
from swacal_ray.deploy.files import Part, find_inputs
from swacal_ray.deploy.loading import load_reference
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError
from swacal_ray.reporting.in_use import monitor_page
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder, Json


def monitor(run: str, location: str, out: str | None, use_ray: bool | None) -> Json:
    folder, model, seen = RunFolder(Folder.at(run).impatient()), Predictor.load(run), Seen()
    watch, files = Monitor(model, load_reference(folder.root).labelled), out and OutputFolder(out, "monitor")
    for part in in_parts(partial(_look_at, watch), find_inputs([location], model.codec, out), model.codec, use_ray):
        seen.add(part)
    if not seen.count:
        raise InputError(f"No {model.codec.noun} could be read. {seen.first_error}")
    findings = watch.findings(seen)
    if files:
        files.write(findings, monitor_page(folder.name, findings))
    return findings


def _look_at(watch: Monitor, part: Part, on_batch: Callable[[int], None] = lambda done: None) -> Seen:
    watch.model.on_best_device()
    return watch.look_at(*part, on_batch)
