"""A model as one file that runs without swacal: normalisation, averaging and temperature are all inside it."""

import io
import json
import logging
import warnings
from dataclasses import asdict

import torch

from swacal_ray.deploy.predictor import Predictor
from swacal_ray.methods.model import Model
from swacal_ray.networks.classifier import blank
from swacal_ray.store import FORMAT

NOTES = "swacal.json"


def export(predictor: Predictor, kind: str, by_name: bool = False) -> bytes:
    """`kind` is `.onnx` or `.pt2`. The input `pixels` is what `Predictor.preprocess` gives, for any batch size."""
    spec = predictor.module.spec
    notes = {"format": FORMAT, "method": spec.method, "classes": spec.classes, "shape": predictor.codec.shape}
    text = json.dumps(
        notes | {"framing": asdict(predictor.codec.framing), "unknown": spec.unknown} | predictor.decisions
    )
    # An example batch of one would fix the batch size at one.
    example, free_batch = (blank(spec.architecture, 2),), ({0: torch.export.Dim.DYNAMIC},)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    model = predictor.module.in_float32()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(model if kind == ".pt2" else _Answers(model), example, dynamic_shapes=free_batch)
        if kind == ".pt2":
            file = io.BytesIO()
            torch.export.save(program, file, extra_files={NOTES: text})
            return file.getvalue()
        outputs = list(model.answers(*example))
        onnx = torch.onnx.export(program, output_names=outputs, dynamic_shapes=({0: "batch"},), verbose=False)
    assert onnx is not None
    onnx.model.metadata_props[NOTES] = text
    return onnx.model_proto.SerializeToString()


class _Answers(torch.nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.model.answers(pixels).values())
