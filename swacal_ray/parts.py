"""The parts that can be exchanged. Ours are found by name in a table, and a user's own is written `my_module:name`."""

import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from swacal_ray.errors import InputError


class Part:
    name: ClassVar[str]
    """What reports and files call it. Unless a class says, `MedianWeights` is `median_weights`."""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def reference(cls) -> str:
        """What finds it again."""
        return cls.name if cls.__module__.startswith("swacal_ray.") else f"{cls.__module__}:{cls.__qualname__}"

    def notes(self, report: dict[str, Any]) -> list[str]:
        """What a reader of the report should know of a method or a scorer."""
        return []


P = TypeVar("P", bound=Part)


def find(reference: str, table: Mapping[str, type[P]], interface: type[P]) -> type[P]:
    if reference in table:
        return table[reference]
    if ":" not in reference:
        raise InputError(
            f"{reference} is no {interface.__name__.lower()}. Give one of {', '.join(table)}, or my_module:MyClass."
        )
    found = imported(reference)
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise InputError(f"{reference} must be a subclass of swacal_ray.extend.{interface.__name__}.")
    if found.name in table or not re.fullmatch("[a-z][a-z0-9_]*", found.name):
        raise InputError(f"{reference} needs a `name` of its own, of small letters, digits and underscores.")
    return found


def imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    try:
        if module == "__main__":
            raise ImportError("workers and shipped models cannot import from a script or a notebook")
        source_file(module)  # makes the working folder importable
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{reference}: {error}. Its module must be installed, or lie in the working folder.") from None


def source_file(module: str) -> Path | None:
    """Where a user's module lies. The working folder joins the import path if it is needed, as under `python`."""
    with suppress(ImportError, ValueError):  # importing it explains a module that is not there
        if not importlib.util.find_spec(module.partition(".")[0]) and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        found = importlib.util.find_spec(module)
        return Path(found.origin) if found and found.origin and found.has_location else None
    return None


def code_digests(*references: str) -> dict[str, str]:
    """A hash of the module of each reference that is a user's, so that an edit to it changes a key."""
    modules = {reference: reference.partition(":")[0] for reference in references if ":" in reference}
    files = {name: source_file(module) for name, module in modules.items() if not module.startswith("swacal_ray.")}
    return {name: digest(file.read_bytes()) for name, file in files.items() if file}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
