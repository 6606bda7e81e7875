"""The parts that can be exchanged. Ours are found by name in a table, and a user's own is written `my_module:name`."""

import importlib
import importlib.util
import re
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from swacal_ray.errors import InputError
from swacal_ray.user_code import source_file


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
