"""Reads the documents of format 1 as those of today. The stored files stay as they are."""

import re

from swacal_ray.config import DEFAULTS, REPORTED, differing
from swacal_ray.config.scopes import scope_of
from swacal_ray.store import Json

_TITLES = {"trunk": "Trunk", "sgd": "SGD branch", "cycles": "Averaging branch", "distilled": "Distilling"}
_EVIDENCE = {split: f"evidence-{split}.parquet" for split in ("val", "calib")}


def config(stored: Json) -> Json:
    if stored["format"] > 1:
        return stored
    identity, data = differing(stored["run"]["identity"]), stored["run"]["identity"]["data"]
    for key, value in list(identity.items()):  # values stood in prose: "a file (HASH)", "after epoch 12"
        if key == "swa.start":
            identity["trunk epochs"] = int(identity.pop(key).split()[-1])
        elif hashed := re.fullmatch(r"(.*) \(([0-9a-f]{12})\)", str(value)):
            identity |= {key: hashed[1], "model code": hashed[2]} if key == "model.name" else {key: hashed[2]}
    return stored | {"run": stored["run"] | {"first_format": 1, "data": data, "identity": identity}}


def report(stored: Json) -> Json:
    if stored["format"] > 1:
        return stored
    for name, row in stored["methods"].items():
        row["averages"] = name.partition("+")[0] not in ("sgd", "mc_dropout", "deep_ensemble")
        row |= {"softmax": name.replace("+confidence", "+temperature")} if "beats_softmax" in row else {}
    for kind, stage in stored["stages"].items():
        stage |= {"title": _TITLES[kind], "follows_trunk": kind != "distilled"}
    settings = {key: value for key, value in DEFAULTS.items() if scope_of(key) in REPORTED} | stored["settings"]
    splits = [split for split in stored["splits"] if split not in ("train", "holdout")]
    splits += ["corrupted"] * settings["eval.corruptions"]
    model = [
        f"weights-{n}.safetensors" for n in range(len(stored["methods"][stored["selected"]]["blueprint"]["members"]))
    ]
    files = [f"predictions/{name}.{split}.parquet" for name in stored["methods"] for split in splits]
    files += [f"model/{name}" for name in ("model.json", *model, *_EVIDENCE.values())]
    files += ["inputs.png"] * bool(settings["eval.shown_inputs"])
    reference = "sgd+temperature" if "sgd" in stored["methods"] else None
    lacking: Json = {"code": {}, "confusion": [], "unknown": None, "label_issues": None, "cross_fitted": 0}
    lacking |= {"thresholds": [], "model_id": None}
    return stored | {"settings": settings, "reference": reference, "files": dict.fromkeys(files)} | lacking


def spec(stored: Json) -> Json:
    """From a model's card, or from a method's entry in the report."""
    if "platt" not in stored:
        return stored
    numbers = {name: stored[name] for name in ("temperature", "bias") if stored[name]}
    platt = dict(zip(("platt_slope", "platt_offset"), stored["platt"] or (), strict=False))
    return stored | {
        "evidence": _EVIDENCE,
        "architecture": stored["architecture"] | {"confidence": stored["confidence"]},
        "calibrator": {"part": list(numbers)[-1], "numbers": numbers} if numbers else None,
        "scorers": {"learned_confidence": {"part": "learned", "numbers": platt}} if platt else {},
        "confidence": "learned_confidence" if stored["learned"] else None,
    }
