"""`model/`: one predictor with all that it needs, wherever the folder is moved."""

from collections.abc import Iterable

from swacal_ray.store.folder import Folder, Json

CARD = "model.json"


def write_model(folder: Folder, card: Json, members: Iterable[bytes]) -> None:
    """The card goes first and comes back last, so that no reader finds it beside other weights."""
    folder.remove(CARD)
    folder.remove("")
    names = []
    for number, weights in enumerate(members):
        names.append(f"weights-{number}.safetensors")
        folder.write(names[-1], weights)
    folder.write_json(CARD, card | {"members": names})
