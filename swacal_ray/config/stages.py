"""Which stage of a run each setting belongs to.

A stage's fingerprint covers its own settings and its parent's fingerprint. That one rule decides what a repeated
command reuses, what it adds to the run, and what it refuses.
"""

import hashlib
import json
from typing import Any, Literal

from swacal_ray.config.load import Flat, flatten
from swacal_ray.config.schema import Settings

StageName = Literal["data", "trunk", "branch", "evaluation", "sweep", "none"]

_STAGES: dict[str, StageName] = {
    # A whole key comes before its section.
    "recipe": "none",
    "name": "none",
    "storage": "none",
    "seed": "trunk",
    "data": "data",
    "data.path": "none",  # where the files lie is not what they are: their content is fingerprinted instead
    "data.manifest": "none",
    "data.path_column": "none",
    "data.label_column": "none",
    "data.split_column": "none",
    "data.group_column": "none",
    "data.cache": "none",
    "data.stream": "none",
    "data.skip_bad": "none",  # what was skipped shows in the data's fingerprint
    "augment": "trunk",
    "model": "trunk",
    "train": "trunk",
    "train.baseline": "evaluation",
    "train.precision": "none",
    "train.compile": "none",
    "train.checkpoint_minutes": "none",
    "swa": "branch",
    "swa.start": "trunk",
    "confidence": "trunk",
    "distill": "branch",
    "eval": "evaluation",
    "decide": "evaluation",
    "sweep": "sweep",
    "sweep.concurrency": "none",
    "sweep.deadline_minutes": "none",
    "study": "none",  # a study is no run: each of its fits is stored by itself
    "cluster": "none",
    "tracking": "none",
}


def stage_of(key: str) -> StageName:
    return _STAGES.get(key) or _STAGES[key.partition(".")[0]]


def settings_of(settings: Settings, *stages: StageName) -> Flat:
    return {key: value for key, value in flatten(settings.resolved()).items() if stage_of(key) in stages}


def fingerprint(*parts: Any) -> str:
    """A short, stable digest of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
