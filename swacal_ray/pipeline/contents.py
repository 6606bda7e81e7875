"""For the settings that name a file, which only the driver may have: what is in it."""

import hashlib
import importlib.util
from contextlib import suppress

from swacal_ray.config.load import Flat
from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError
from swacal_ray.store.folder import read_input


def contents_of(settings: Settings) -> Flat:
    contents = {}
    for key, file in (("model.pretrained", settings.pretrained), ("model.checkpoint", settings.model.checkpoint)):
        try:
            if isinstance(file, str):
                contents[key] = f"a file ({_digest(file)})"
        except InputError as error:
            raise InputError(f"{key}={error}") from None
    module, colon, _ = settings.model.name.partition(":")
    with suppress(ImportError, ValueError, InputError):  # building the network explains a module that is not there
        if colon and (found := importlib.util.find_spec(module)) and found.origin:
            contents["model.name"] = f"{settings.model.name} ({_digest(found.origin)})"
    return contents


def _digest(file: str) -> str:
    return hashlib.sha256(read_input(file)).hexdigest()[:12]
