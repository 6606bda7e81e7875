"""A model as one file that runs without swacal: normalisation, averaging, calibration and decisions are all inside."""

import io
import json
import logging
import warnings
from dataclasses import asdict

import torch

from swacal_ray.calibration.decisions import Rules, decide
from swacal_ray.deploy.predictor import COLUMNS, Predictor
from swacal_ray.methods.model import Model
from swacal_ray.networks.classifier import blank
from swacal_ray.store import FORMAT

NOTES = "swacal.json"


def export(predictor: Predictor, kind: str, by_name: bool = False) -> bytes:
    """`kind` is `.onnx` or `.pt2`. The input `pixels` is what `Predictor.preprocess` gives, for any batch size.

    A `.pt2` file gives what `Predictor.module` does, or `by_name` a dict of all that an ONNX file gives.
    """
    spec = predictor.module.spec
    notes = {"format": FORMAT, "model_id": predictor.model_id, "method": spec.method, "classes": spec.classes}
    notes |= {"shape": predictor.codec.shape, "framing": asdict(predictor.codec.framing), "unknown": spec.unknown}
    text = json.dumps(notes | predictor.decisions)
    # An example batch of one would fix the batch size at one.
    example, free_batch = (blank(spec.architecture, 2),), ({0: torch.export.Dim.DYNAMIC},)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    model = predictor.module.in_float32()
    module = _Answers(model, predictor.decisions) if by_name or kind == ".onnx" else model
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(module, example, dynamic_shapes=free_batch)
        if kind == ".pt2":
            torch.export.save(program, file := io.BytesIO(), extra_files={NOTES: text})
            return file.getvalue()
        outputs = list(module(*example))
        onnx = torch.onnx.export(program, output_names=outputs, dynamic_shapes=({0: "batch"},), verbose=False)
    assert onnx is not None
    onnx.model.metadata_props.update({NOTES: text, "model_id": predictor.model_id})
    return onnx.model_proto.SerializeToString()


class _Answers(torch.nn.Module):
    def __init__(self, model: Model, decisions: Rules) -> None:
        super().__init__()
        self.model, self._decisions = model, decisions

    def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        answers = self.model.answers(pixels)
        probs = answers["probabilities"]
        confidence, classes = answers.get("confidence", probs.amax(1)), self.model.spec.classes
        outcomes = decide(self._decisions, probs, confidence, answers.get("unknown"), classes)
        return answers | {COLUMNS[name]: outcome for name, outcome in outcomes.items()}
