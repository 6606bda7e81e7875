"""Which of two recipes serves a command that names `images`."""

from swacal_ray.config.load import Flat, build, read_recipe

_RATES = {"train.lr", "train.momentum", "swa.peak_lr", "swa.floor_lr", "distill.lr"}
_RATES |= {"sweep.lr", "sweep.peak_lr", "sweep.floor_lr"}
_NEVER_SET = (None, "", "auto", "null", "~")


def suited(shipped: Flat, given: Flat) -> Flat:
    """A recipe that starts from a probe is for pretrained weights and its own optimizer. Else that of SGD serves."""
    if not shipped.get("train.probe") or "train.probe" in given:
        return shipped
    given = {key: value for key, value in given.items() if value not in _NEVER_SET}
    model = build({key: value for key, value in given.items() if key.startswith("model.")}).model
    optimizer = given.get("train.optimizer", "sgd" if _RATES & given.keys() else shipped["train.optimizer"])
    has_weights = "model.name" in given if isinstance(model.pretrained, str) else model.pretrained is not False
    is_pretrained = has_weights and model.from_library and not model.checkpoint
    if is_pretrained and optimizer == shipped["train.optimizer"] and "data.frames" not in given:
        return shipped
    return read_recipe("images-resnet18")[0] | {"recipe": shipped["recipe"]}
