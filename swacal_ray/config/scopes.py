"""What each setting affects. A stage names the scopes that it reads, and its key covers every setting in them."""

import hashlib
import json
from typing import Any

from swacal_ray.config.load import Flat, flatten
from swacal_ray.config.schema import Settings

DEFAULTS = flatten(Settings().model_dump(mode="json"))
"""Each means "as before this setting existed", so none may ever change. Better defaults go into the recipes."""

_SCOPES = {
    # By key, or by section for the keys that are not listed. So a new setting redoes too much rather than too little.
    "data": "data",
    "trunk": "seed augment model train confidence",
    "tail": "swa",
    # These count by the rates that result.
    "schedule": "swa.start swa.shape swa.cycle_epochs swa.peak_lr swa.floor_lr train.epoch_steps",
    # Each is read by the one method that it is for.
    "method": "distill train.soup eval.dropout_samples eval.swag_samples eval.seeds",
    "evaluation": "eval",
    "calibration": "eval.choose_on eval.class_bias eval.calibrators eval.scorers",
    "report": "decide train.baseline eval.extra_methods eval.bins eval.max_forward_passes eval.slice_by "
    "eval.shown_inputs eval.shift_path eval.unknown_share",
    "sweep": "sweep",
    # Where the data lies is not what it is: its content is hashed instead, which also shows what was skipped.
    "none": "recipe name storage replace data.source data.path data.manifest data.path_column data.label_column "
    "data.exact_splits data.find_copies data.image_column "
    "data.split_column data.group_column data.cache data.stream data.skip_bad train.precision train.compile "
    "train.checkpoint_minutes sweep.concurrency sweep.deadline_minutes study cluster tracking",
}
_SCOPE_OF = {key: scope for scope, keys in _SCOPES.items() for key in keys.split()}
REPORTED = tuple(scope for scope in _SCOPES if scope not in ("sweep", "none"))
"""The scopes that the results of a run depend on."""
START: tuple[str, ...] = ("data", "seed", "train.probe", "augment.patches", "confidence.kind")
START += tuple(key for key in DEFAULTS if key.startswith("model."))
"""What a network is before its first step."""


def scope_of(key: str) -> str:
    return _SCOPE_OF.get(key) or _SCOPE_OF[key.partition(".")[0]]


def settings_of(settings: Settings, *wanted: str) -> Flat:
    """The resolved settings that are `wanted`, by their scope or by their key."""
    return {key: value for key, value in flatten(settings.resolved()).items() if {key, scope_of(key)} & {*wanted}}


def differing(values: Flat) -> Flat:
    """Without those at their default, so that a new setting changes no key."""
    return {key: value for key, value in values.items() if value != DEFAULTS.get(key)}


def fingerprint(*parts: Any) -> str:
    """A short, stable digest of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
