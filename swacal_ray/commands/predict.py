"""`swacal predict` and `swacal export`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from swacal_ray.config.sections import Cluster
from swacal_ray.data.codec import Codec, suffix
from swacal_ray.deploy import export
from swacal_ray.deploy.files import find_inputs, write_output
from swacal_ray.deploy.loading import HOW_TO_GET_NOVELTY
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
    tables: list[pa.Table] = []
    in_parts(partial(_predict_part, predictor), inputs, codec, use_ray, tables.append)
    table = pa.concat_tables(tables).sort_by("id") if len(tables) > 1 else tables[0]
    write_output(table, out)
    unread = len(table) - table["error"].null_count
    print(f"{len(table) - unread:,} {codec.noun}(s) predicted with {predictor.method}, in {redact(out)}")
    if broken := table["error"].to_pylist().count(NOT_FINITE):
        raise SwacalError(f"The model's outputs are not finite for {broken:,} {codec.noun}(s), which have no answer.")
    is_void = predictor.decisions and predictor.seem_unlike_calib(table)
    for line in [_NO_GUARANTEE] if is_void else describe_decisions(predictor.decisions):
        print(line)
    if predictor.lacks_novelty:
        print(f"The model calls nothing unknown. {HOW_TO_GET_NOVELTY}")
    elif "unknown" in table.column_names and (strange := table["unknown"].to_pylist().count(True)):
        print(f"{strange:,} are unlike what the model was trained on; see the column `unknown`.")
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
    return predictor.on_best_device().predict(list(inputs.values()), list(inputs), on_batch)


def in_parts(
    work: Callable[..., Any], inputs: dict[str, str], codec: Codec, use_ray: bool | None, keep: Callable[[Any], object]
) -> None:
    """`keep` gets what `work` makes of all inputs at once, or on Ray of each part of them."""
    with Display() as display:
        if not (len(inputs) * (codec.frames or 1) >= MANY if use_ray is None else use_ray):
            keep(work(inputs, lambda done: display(Counted("Predicting", done, len(inputs)))))
            return
        from swacal_ray.cluster.session import Session
        from swacal_ray.cluster.tasks import map_items

        files, progress = list(inputs.items()), Counted("Predicting", 0, len(inputs))
        parts = [dict(files[start : start + _FILES_PER_TASK]) for start in range(0, len(files), _FILES_PER_TASK)]

        def on_result(part: dict[str, str], result: object) -> Counted:
            keep(result)
            return progress.add(len(part))

        with closing(Session(Cluster(), display)) as session:
            map_items(session, work, parts, on_result, Folder.at(files[0][1]), gpus=True)
