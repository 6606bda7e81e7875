"""The keys under which format 1 stored a run's stages. A run that it began keeps them, so nothing moves or is redone.

All of this is frozen. A stage that format 1 could not have made has today's key, in any run.
"""

from dataclasses import astuple

from swacal_ray.config import Flat, fingerprint, flatten
from swacal_ray.stages.plan import Plan
from swacal_ray.store import Folder, Json

_TRUNK = """seed swa.start data: size resize fit interpolation plain_decoding window mean std frames split_seed
    val_fraction test_fraction calib_fraction classes class_count train_size val_size test_size augment: shift flip
    flip_vertical model: name pretrained checkpoint dropout train: epochs batch_size lr momentum weight_decay warmup
    decay decay_epochs confidence: kind loss holdout"""
_BRANCH = "swa: shape cycle_epochs peak_lr floor_lr distill: epochs lr softness mixup"
_SWEEP = "sweep: cycle_epochs peak_lr floor_lr shape seed start lr methods search trials"
_EVALUATION = """train.baseline eval: bins dropout_samples max_forward_passes extra_methods swag_samples seeds
    class_bias shift_path corruptions corrupted_size slice_by shown_inputs decide: max_error coverage by_class
    sensitivity positive"""


def _keys(listing: str) -> list[str]:
    keys, section = [], ""
    for word in listing.split():
        section = word.replace(":", ".") if word.endswith(":") else section
        keys += [] if word.endswith(":") else [section + word]
    return keys


SETTINGS = frozenset(key for listing in (_TRUNK, _BRANCH, _SWEEP, _EVALUATION) for key in _keys(listing))


def run_name(plan: Plan) -> str | None:
    """The automatic name, if format 1 had all the settings of this trunk."""
    had_them = plan.identity.keys() <= SETTINGS | {"data", "trunk epochs", "model code", "model imports"}
    return f"{plan.settings.recipe}-{trunk_key(plan)[:8]}" if had_them else None


def trunk_key(plan: Plan) -> str:
    data, identity = plan.dataset, _values(plan, _TRUNK)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in data.splits.items())
    identity["data"] = f"{len(data.classes):,} classes; {sizes} ({data.fingerprint})"
    identity["swa.start"] = f"after epoch {plan.settings.trunk_epochs}"
    for key, digest in ((key, digest) for key, digest in plan.contents.items() if key != "model imports"):
        name = identity["model.name"] if key == "model code" else "a file"
        identity[key.replace(" code", ".name")] = f"{name} ({digest})"
    return fingerprint(identity)


def branch_key(plan: Plan, kind: str) -> str | None:
    settings, trunk = plan.settings, trunk_key(plan)
    if kind in ("trunk", "sgd"):
        return trunk if kind == "trunk" else f"sgd-{trunk}"
    if kind == "cycles":
        return f"{settings.swa.shape}-{plan.cycles.count}x-{fingerprint(trunk, astuple(plan.cycles))}"
    if kind == "swag":
        return f"swag-{fingerprint(branch_key(plan, 'cycles'), settings.eval.swag_samples)}"
    if kind == "deep_ensemble":
        return f"deep-{fingerprint([branch_key(plan.for_seed(seed), 'sgd') for seed in plan.seeds])}"
    if kind == "distilled":
        options, steps = settings.distill, (settings.distill.epochs or 0) * plan.steps_per_epoch
        teachers = _branch_keys(plan, "swag", "deep_ensemble")
        schedule = 0, steps, steps, options.lr, 0, None
        spellings = (2.0, 2) if options.softness == 2 else (options.softness,)  # the default was 2 or 2.0
        keys = [f"distilled-{fingerprint(teachers, schedule, one, options.mixup)}" for one in spellings]
        stored = " ".join((plan.run.root / "branches").names() + (plan.run.root / "checkpoints").names())
        return next((key for key in keys if key in stored), keys[0])
    return None


def report_key(plan: Plan, is_sweep: bool) -> str:
    extra = [split.extra for split in plan.held_out.values()]
    scoring = fingerprint(_values(plan, _EVALUATION), plan.shift and plan.shift.fingerprint, extra)
    if is_sweep:
        swept = _values(plan, _BRANCH) | _values(plan, _SWEEP)
        swept["sweep.methods"] = swept["sweep.methods"] or ["swa", "ensemble_probs", "ensemble_logits"]
        return fingerprint("sweep", trunk_key(plan), swept, scoring)
    baseline = [branch_key(plan, "sgd")] if plan.settings.train.baseline else []
    return fingerprint(baseline + _branch_keys(plan, "swag", "deep_ensemble", "distilled"), scoring)


def evaluation(plan: Plan, branch: Folder) -> Json | None:
    """One record stood for all that was derived and evaluated in a branch. `is_current` if for these settings."""
    if not branch.has("evaluation.json"):
        return None
    stored, options = branch.read_json("evaluation.json"), plan.settings.eval
    methods = [candidate["method"] for candidate in stored["candidates"]]
    samples, corrupted = "sgd" in methods and options.dropout_samples, options.corruptions and options.corrupted_size
    keys = [fingerprint(samples, bias, plan.shift and plan.shift.fingerprint, corrupted) for bias in (False, True)]
    return {"format": 1, "methods": methods, "is_current": stored["fingerprint"] in keys}


def _branch_keys(plan: Plan, *extra: str) -> list[str | None]:
    wanted = [kind for kind in extra if kind in plan.settings.eval.extra_methods]
    return [branch_key(plan, kind) for kind in ("cycles", *wanted) if plan.steps_per_epoch]


def _values(plan: Plan, listing: str) -> Flat:
    values = flatten(plan.settings.resolved())
    return {key: values[key] for key in _keys(listing)}
