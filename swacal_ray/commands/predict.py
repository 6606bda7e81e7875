"""`swacal predict` and `swacal export`."""

import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import torch

from swacal_ray.cluster.places import check_not_in_job_folder
from swacal_ray.config.sections import Cluster
from swacal_ray.data.codec import suffix
from swacal_ray.deploy import export
from swacal_ray.deploy.files import find_inputs, write_output
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError
from swacal_ray.pipeline.events import Counted
from swacal_ray.reporting.notes import describe_decisions
from swacal_ray.reporting.progress import Display
from swacal_ray.store.folder import Folder
from swacal_ray.store.run import check_writable

MANY = 5000
"""Images, or frames of clips, from which Ray repays the seconds that it takes to start."""


def load(run: str, method: str | None, out: str) -> Predictor:
    folder = Folder.holding(out)[0]
    if folder.is_local:
        check_not_in_job_folder("--out", out, "s3://bucket/file, or an absolute path")
    sys.path.append(str(Path.cwd()))  # for a network from the user's own module
    predictor = Predictor.load(run, method)
    check_writable(folder, "the folder of --out")
    return predictor


def predict(predictor: Predictor, location: str, out: str, use_ray: bool | None) -> None:
    inputs, codec = find_inputs(location, predictor.codec), predictor.codec
    if use_ray is None:
        use_ray = len(inputs) * (codec.frames or 1) >= MANY
    with Display() as display:
        if use_ray:
            table = _on_ray(predictor, inputs, display)
        else:
            predictor.module.to("cuda" if torch.cuda.is_available() else "cpu")
            sources, ids = list(inputs.values()), list(inputs)
            table = predictor.predict(sources, ids, lambda done: display(Counted("Predicting", done, len(ids))))
    write_output(table, out)
    unread = len(table) - table["error"].null_count
    print(f"{len(table) - unread:,} {codec.noun}(s) predicted with {predictor.method}, in {out}")
    for line in describe_decisions(predictor.decisions):
        print(line)
    if unread == len(table):
        raise InputError(f"No {codec.noun} could be read. {table['id'][0]}: {table['error'][0]}")
    if unread:
        print(f"{unread:,} could not be read; the column `error` says why.")


def export_to(predictor: Predictor, out: str) -> None:
    folder, name = Folder.holding(out)
    folder.write(name, export.export(predictor, suffix(out)))
    shape = ", ".join(map(str, predictor.codec.shape))
    print(f"{predictor.method} is in {out}: uint8 pixels (batch, {shape}) to {len(predictor.classes)} probabilities.")


def _on_ray(predictor: Predictor, inputs: dict[str, str], display: Display) -> pa.Table:
    from swacal_ray.cluster.predict import predict_many
    from swacal_ray.cluster.session import Session

    with closing(Session(Cluster(), display)) as session:
        return predict_many(session, predictor, inputs, display)
