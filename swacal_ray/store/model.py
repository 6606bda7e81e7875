"""`model/`: one predictor with all that it needs, wherever the folder is moved."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from swacal_ray.store.folder import Folder, Json

CARD = "model.json"


def evidence_file(split: str) -> str:
    """The model's confidences on a split, from which any decision can be certified later."""
    return f"evidence-{split}.parquet"


def write_model(folder: Folder, card: Json, members: Iterable[bytes], evidence: Mapping[str, pa.Table]) -> None:
    """The card goes first and comes back last, so that no reader finds it beside other weights."""
    folder.remove(CARD)
    folder.remove("")
    names = []
    for number, weights in enumerate(members):
        names.append(f"weights-{number}.safetensors")
        folder.write(names[-1], weights)
    for split, table in evidence.items():
        folder.write_table(evidence_file(split), table)
    folder.write_json(CARD, card | {"members": names})
