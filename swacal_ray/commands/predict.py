"""`swacal predict` and `swacal export`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import pyarrow as pa
import torch

from swacal_ray.config.sections import Cluster
from swacal_ray.data.codec import suffix
from swacal_ray.deploy import export
from swacal_ray.deploy.files import find_inputs, write_output
from swacal_ray.deploy.predictor import NOT_FINITE, Predictor
from swacal_ray.errors import InputError, SwacalError
from swacal_ray.events import Counted
from swacal_ray.redact import redact
from swacal_ray.reporting.notes import describe_decisions
from swacal_ray.reporting.progress import Display
from swacal_ray.store import Folder

MANY = 5000
"""Images, or frames of clips, from which Ray repays the seconds that it takes to start."""
_FILES_PER_TASK = 512
_NO_GUARANTEE = (
    "No guarantee is given for these inputs: the model's confidence on them differs from that on its held-out data by "
    "more than chance. The thresholds are applied all the same."
)


def predict(predictor: Predictor, location: str, out: str, use_ray: bool | None) -> None:
    inputs, codec = find_inputs(location, predictor.codec, out), predictor.codec
    if use_ray is None:
        use_ray = len(inputs) * (codec.frames or 1) >= MANY
    with Display() as display:
        if use_ray:
            table = _on_ray(predictor, inputs, display)
        else:
            table = _predict_part(predictor, inputs, lambda done: display(Counted("Predicting", done, len(inputs))))
    write_output(table, out)
    unread = len(table) - table["error"].null_count
    print(f"{len(table) - unread:,} {codec.noun}(s) predicted with {predictor.method}, in {redact(out)}")
    if broken := table["error"].to_pylist().count(NOT_FINITE):
        raise SwacalError(f"The model's outputs are not finite for {broken:,} {codec.noun}(s), which have no answer.")
    is_void = predictor.decisions and predictor.seem_unlike_calib(table)
    for line in [_NO_GUARANTEE] if is_void else describe_decisions(predictor.decisions):
        print(line)
    if unread == len(table):
        raise InputError(f"No {codec.noun} could be read. {table['id'][0]}: {table['error'][0]}")
    if unread:
        print(f"{unread:,} could not be read; the column `error` says why.")


def export_to(predictor: Predictor, out: str) -> None:
    folder, name = Folder.holding(out)
    folder.write(name, export.export(predictor, suffix(out)))
    shape, out = ", ".join(map(str, predictor.codec.shape)), redact(out)
    print(f"{predictor.method} is in {out}: uint8 pixels (batch, {shape}) to {len(predictor.classes)} probabilities.")


def _predict_part(
    predictor: Predictor, inputs: dict[str, str], on_batch: Callable[[int], None] = lambda _: None
) -> pa.Table:
    predictor.module.to("cuda" if torch.cuda.is_available() else "cpu")  # a task sees only a GPU that it was given
    return predictor.predict(list(inputs.values()), list(inputs), on_batch)


def _on_ray(predictor: Predictor, inputs: dict[str, str], display: Display) -> pa.Table:
    from swacal_ray.cluster.session import Session
    from swacal_ray.cluster.tasks import map_items

    files, progress, tables = list(inputs.items()), Counted("Predicting", 0, len(inputs)), []
    parts = [dict(files[start : start + _FILES_PER_TASK]) for start in range(0, len(files), _FILES_PER_TASK)]

    def keep(part: dict[str, str], table: pa.Table) -> Counted:
        tables.append(table)
        return progress.add(len(table))

    with closing(Session(Cluster(), display)) as session:
        map_items(session, partial(_predict_part, predictor), parts, keep, Folder.at(files[0][1]), gpus=True)
    return pa.concat_tables(tables).sort_by("id")
