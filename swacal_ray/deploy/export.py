"""A model as one file that runs without swacal: normalisation, averaging and temperature are all inside it."""

import io
import json
import logging
import warnings
from dataclasses import asdict

import torch

from swacal_ray.deploy.predictor import Predictor
from swacal_ray.networks.classifier import blank
from swacal_ray.store import FORMAT

NOTES = "swacal.json"


def export(predictor: Predictor, kind: str) -> bytes:
    """`kind` is `.onnx` or `.pt2`. The input `pixels` is what `Predictor.preprocess` gives, for any batch size."""
    spec = predictor.module.spec
    notes = {"format": FORMAT, "method": spec.method, "classes": spec.classes, "shape": predictor.codec.shape}
    text = json.dumps(notes | {"framing": asdict(predictor.codec.framing)} | predictor.decisions)
    # An example batch of one would fix the batch size at one.
    example, free_batch = (blank(spec.architecture, 2),), ({0: torch.export.Dim.DYNAMIC},)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.export.export(predictor.module.in_float32(), example, dynamic_shapes=free_batch)
        if kind == ".pt2":
            file = io.BytesIO()
            torch.export.save(program, file, extra_files={NOTES: text})
            return file.getvalue()
        outputs = ["probabilities", "confidence"] if spec.confidence else ["probabilities"]
        onnx = torch.onnx.export(program, output_names=outputs, dynamic_shapes=({0: "batch"},), verbose=False)
    assert onnx is not None
    onnx.model.metadata_props[NOTES] = text
    return onnx.model_proto.SerializeToString()
