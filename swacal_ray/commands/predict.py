"""`swacal predict` and `swacal export`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import torch

from swacal_ray.calibration.guarantees import seem_to_differ
from swacal_ray.cluster.places import cluster_address
from swacal_ray.config.sections import Cluster
from swacal_ray.data.codec import Codec, suffix
from swacal_ray.deploy import export
from swacal_ray.deploy.files import Inputs, Part, find_inputs, output
from swacal_ray.deploy.loading import HOW_TO_GET_NOVELTY
from swacal_ray.deploy.predictor import NOT_FINITE, Predictor
from swacal_ray.environment import MOST_THREADS, cores
from swacal_ray.errors import InputError, SwacalError
from swacal_ray.events import Counted, Emit
from swacal_ray.redact import redact
from swacal_ray.reporting.notes import describe_decisions
from swacal_ray.reporting.progress import Display
from swacal_ray.store import Folder

T = TypeVar("T")
MANY, MANY_ON_CLUSTER = 5000, 500
"""Images, or frames of clips, from which Ray repays the seconds that it takes to start, or to join."""
_SMALLEST_PART, _PART, _PARTS_AT_ONCE = 64, 512, 256
_MOST_COMPARED = 50_000
_NO_GUARANTEE = (
    "No guarantee is given for these inputs: the model's confidence on them differs from that on its held-out data by "
    "more than chance. The thresholds are applied all the same."
)


def predict(predictor: Predictor, locations: Sequence[str], out: str, use_ray: bool | None) -> None:
    inputs, noun = find_inputs(locations, predictor.codec, out), predictor.codec.noun
    counts, confidences, first_error = Counter[str](), [], ""
    with output(out) as write:
        for table in in_parts(partial(_predict_part, predictor), inputs, predictor.codec, use_ray):
            write(table)
            errors, first_error = table["error"].drop_null().to_pylist(), first_error or _first_row(table)
            counts.update(unread=len(errors), broken=errors.count(NOT_FINITE))
            counts["strange"] += table["unknown"].to_pylist().count(True) if "unknown" in table.column_names else 0
            confidences.append(table["confidence"].drop_null().to_numpy()[:: inputs.count // _MOST_COMPARED + 1].copy())
    print(f"{inputs.count - counts['unread']:,} {noun}(s) predicted with {predictor.method}, in {redact(out)}")
    if counts["broken"]:
        raise SwacalError(
            f"The model's outputs are not finite for {counts['broken']:,} {noun}(s), which have no answer."
        )
    is_void = predictor.has_guarantees and seem_to_differ(np.concatenate(confidences), predictor.val, predictor.calib)
    for line in [_NO_GUARANTEE] if is_void else describe_decisions(predictor.decisions):
        print(line)
    if predictor.lacks_novelty:
        print(f"The model calls nothing unknown. {HOW_TO_GET_NOVELTY}")
    elif counts["strange"]:
        print(f"{counts['strange']:,} are unlike what the model was trained on; see the column `unknown`.")
    if counts["unread"] == inputs.count:
        raise InputError(f"No {noun} could be read. {first_error}")
    if counts["unread"]:
        print(f"{counts['unread']:,} could not be read; the column `error` says why.")


def export_to(predictor: Predictor, out: str, by_name: bool = False) -> None:
    folder, name = Folder.holding(out)
    folder.write(name, export.export(predictor, suffix(out), by_name))
    shape, out = ", ".join(map(str, predictor.codec.shape)), redact(out)
    print(f"{predictor.method} is in {out}: uint8 pixels (batch, {shape}) to {len(predictor.classes)} probabilities.")


def _first_row(table: pa.Table) -> str:
    return f"{table['id'][0]}: {table['error'][0]}"


def _predict_part(predictor: Predictor, part: Part, on_batch: Callable[[int], None] = lambda _: None) -> pa.Table:
    return predictor.on_best_device().predict(part[1], part[0], on_batch)


def in_parts(work: Callable[..., T], inputs: Inputs, codec: Codec, use_ray: bool | None) -> Iterator[T]:
    """What `work` makes of each part of the inputs, in their order. Unless told, Ray takes many files wherever it has
    more to offer than this process can use."""
    if use_ray is None:
        count, is_large = inputs.count * (codec.frames or 1), cores() > MOST_THREADS or torch.cuda.device_count() > 1
        use_ray = count >= MANY_ON_CLUSTER if cluster_address(Cluster()) else is_large and count >= MANY
    with Display() as display:
        yield from (_on_ray if use_ray else _here)(work, inputs, display)


def _here(work: Callable[..., T], inputs: Inputs, emit: Emit) -> Iterator[T]:
    for number, part in enumerate(inputs.parts(4 * _PART)):
        yield work(part, lambda done, start=4 * _PART * number: emit(Counted("Predicting", start + done, inputs.count)))


def _on_ray(work: Callable[..., T], inputs: Inputs, emit: Emit) -> Iterator[T]:
    from swacal_ray.cluster.session import Session
    from swacal_ray.cluster.tasks import map_items

    size = min(max(inputs.count // 8, _SMALLEST_PART), _PART)
    rest, progress, results = enumerate(inputs.parts(size)), Counted("Predicting", 0, inputs.count), dict[int, T]()

    def keep(numbered: tuple[int, Part], result: T) -> Counted:
        results[numbered[0]] = result
        return progress.add(len(numbered[1][0]))

    with closing(Session(Cluster(), emit)) as session:
        while parts := list(islice(rest, _PARTS_AT_ONCE)):
            map_items(session, lambda one: work(one[1]), parts, keep, Folder.at(parts[0][1][1][0]), gpus=True)
            yield from (results.pop(number) for number, _ in parts)
