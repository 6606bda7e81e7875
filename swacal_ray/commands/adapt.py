"""`swacal adapt`: a new run from a finished one and a few labels from a new place."""

from functools import partial

import numpy as np

from swacal_ray.calibration.novelty import UNKNOWN_SHARE
from swacal_ray.commands.derived import Derivation, Write
from swacal_ray.config import Flat, settings_of
from swacal_ray.deploy.adapted_run import results_of
from swacal_ray.deploy.adapting import adapt as adapted_to
from swacal_ray.deploy.labelled import NewData
from swacal_ray.deploy.loading import load_reference, model_folder
from swacal_ray.errors import InputError
from swacal_ray.metrics import Ints
from swacal_ray.reporting.in_use import describe_adapted
from swacal_ray.stages.run_folder import RunFolder


def adapt(run: str, data: str, given: Flat) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    if not given.get("name"):
        raise InputError("Give the new run a name, as in name=site-b.")
    task = Derivation.of(run, given, "adapt")
    source, settings, old = task.source, task.settings, load_reference(task.source.root).labelled
    kept = "seed", "eval.bins", "eval.unknown_share", *(f"decide.{name}" for name, _ in settings.decide)
    facts: dict[str, object] = {"adapted_from": source.name, "settings": settings_of(settings, *kept), "code": {}}
    facts |= dict.fromkeys(("speed", "label_issues"))

    def fit(new: NewData) -> tuple[Write, Ints]:
        splits = np.array([new.examples[row].split for row in new.known])
        is_test = (splits == "test") & (splits != "test").any()
        fitting, test = (new.evaluated.take(new.known[rows]) for rows in (~is_test, is_test))
        share, tested = settings.eval.unknown_share or UNKNOWN_SHARE, test if is_test.any() else None
        adapted = adapted_to(task.model, old, fitting, splits[~is_test] == "calib", settings.decide, share)
        digests = {example.id: digest for example, digest in zip(new.examples, new.digests, strict=True)}
        results = partial(results_of, adapted, model_folder(source.root), tested, digests, settings)
        return (lambda out: results(out) | facts), new.known[is_test]

    return task.make(data, fit, describe_adapted)
