"""A named run supplies its own defaults. Better defaults then change new runs, and never refuse one that exists."""

from swacal_ray.config import DEFAULTS, Flat, Settings, build, differing, flatten
from swacal_ray.config.load import OVER, RECORDED
from swacal_ray.errors import InputError, StorageError
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder

_FOR_ONE_COMMAND = ("name", "storage", "replace", "cluster.address", "sweep.deadline_minutes")
_PLACES = {"data.source", "data.path", "data.manifest"}
_AXES = {key for key, value in DEFAULTS.items() if key.startswith("sweep.") and value == []} - {"sweep.methods"}
"""A command that gives one of these inherits none of the others: it names other data, or another search."""


def with_recorded(shipped: Flat, given: Flat, never_inherited: tuple[str, ...] = ()) -> Settings:
    """What the command and a user's own recipe file give comes first, then the run's record, and last the defaults."""
    where = build({key: value for key, value in (shipped | given).items() if key in ("recipe", "name", "storage")})
    try:
        config = RunFolder(Folder.at(where.storage).impatient() / where.name).config() if where.name else {}
    except StorageError as error:
        raise InputError(f"storage={where.storage} cannot be read: {error.__cause__ or error}") from None
    if not config:
        return build(shipped | given)
    recorded = _as_given(flatten({key: value for key, value in config.items() if key not in RECORDED}))
    if config["recipe"] != where.recipe:  # then the command asks for that recipe's values
        given = shipped | given
    together = _PLACES, _AXES | {key for key in recorded | given if key.startswith(OVER)}
    dropped = {*_FOR_ONE_COMMAND, *never_inherited}.union(*(keys for keys in together if keys & given.keys()))
    return build(
        {key: value for key, value in recorded.items() if key not in dropped and "***" not in str(value)} | given
    )


def _as_given(resolved: Flat) -> Flat:
    """Without the defaults, and without the values that follow from others, so that those go on following."""
    values = differing(resolved)
    settings = build(values)
    for key in [key for key in values if DEFAULTS.get(key, 0) is None and "." in key]:
        section, name = key.split(".")
        unset = settings.model_copy(update={section: getattr(settings, section).model_copy(update={name: None})})
        is_needed = key == "train.lr" and "train.optimizer" in values
        if unset.resolved()[section][name] == values[key] and not is_needed:
            del values[key]
    return values
