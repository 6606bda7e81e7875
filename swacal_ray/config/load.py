"""From a recipe and `key=value` words to checked settings.

Every value stays text until its setting's type reads it, so `name=007`, `lr: 1e-3` and `experiment: no` mean
what they say, whatever YAML would make of them.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError
from swacal_ray.redact import redact_uri, redact_word

RECIPES = Path(__file__).parent.parent / "recipes"
RECORDED = ("format", "run", "versions")  # what a run's config.yaml holds besides settings

OVER = "sweep.over."
Flat = dict[str, Any]
"""Values by dotted key, such as `train.epochs`."""


def changed(settings: Settings, changes: Flat) -> Settings:
    return build(flatten(settings.model_dump()) | changes)


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def flatten(values: Mapping[str, Any]) -> Flat:
    flat: Flat = {}
    for key, value in _leaves(values):
        if key in flat:
            raise InputError(f"{key} is set twice.")
        flat[key] = value
    return flat


def parse_overrides(words: Sequence[str]) -> Flat:
    values = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not re.fullmatch(r"[\w .-]+", key):
            raise InputError(
                f"{redact_uri(word)!r} is not a setting. Write key=value without spaces, as in train.epochs=20."
            )
        values[key] = value
    return values


def build(values: Flat) -> Settings:
    known = list(flatten(Settings().model_dump()))
    if unknown := [key for key in (key.removeprefix(OVER) for key in values) if key not in known]:
        raise InputError("\n".join(f"Unknown setting {key}. Did you mean {_nearest(key, known)}?" for key in unknown))
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        if key.startswith(OVER):
            nested.setdefault("sweep", {}).setdefault("over", {})[key.removeprefix(OVER)] = value
            continue
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise InputError(_explain(error, values)) from None


def typed(key: str, value: Any) -> Any:
    """One value as its setting reads it, whatever the others are."""
    section, _, name = key.rpartition(".")
    kind: Any = Settings.model_fields[section].annotation if section else Settings
    reader: TypeAdapter[Any] = TypeAdapter(
        kind.model_fields[name].rebuild_annotation(), config={"allow_inf_nan": False}
    )
    try:
        return reader.dump_python(reader.validate_python(value), mode="json")
    except ValidationError as error:
        raise InputError(f"{OVER}{key}, at {redact_word(str(value))}: {error.errors()[0]['msg']}") from None


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and (not prefix or f"{prefix}{key}.".startswith(OVER)):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _nearest(key: str, known: list[str]) -> str:
    def likeness(candidate: str) -> float:
        """Whole keys count, and so do last parts: `epochs` is `train.epochs`."""
        pairs = (key, candidate), (key.rpartition(".")[2], candidate.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, a.lower(), b).ratio() for a, b in pairs)

    return max(known, key=likeness)


def _explain(error: ValidationError, values: Flat) -> str:
    lines: dict[str, str] = {}
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"][:2]))
        subject = f"{key}={redact_word(str(values[key]))}: " if key in values else f"{key}: " if key else ""
        lines.setdefault(key, subject + problem["msg"].removeprefix("Value error, "))
    return "\n".join(lines.values())


class _TextLoader(yaml.BaseLoader):
    """Reads every scalar as text, and refuses a repeated key, which YAML would silently let win."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_recipe(recipe: str) -> tuple[Flat, Flat]:
    """The values of the shipped recipe that it is or extends, and those that a user's file gives."""
    shipped = shipped_recipes()
    path = RECIPES / f"{recipe}.yaml" if recipe in shipped else Path(recipe)
    if not path.is_file():
        raise InputError(f"{redact_word(recipe)} is neither a YAML file nor a shipped recipe ({', '.join(shipped)}).")
    try:
        with path.open("rb") as file:
            document = yaml.load(file, _TextLoader)
    except (yaml.YAMLError, OSError) as error:
        raise InputError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, as in `seed: 1`.")
    parent = document.pop("extends", None)
    if parent is not None and parent not in shipped:
        raise InputError(f"{path}: `extends` takes a shipped recipe ({', '.join(shipped)}), not {parent}.")
    own = flatten({key: value for key, value in document.items() if key not in RECORDED})
    inherited, own = read_recipe(parent)[0] if parent else {}, {"recipe": path.stem} | own
    return (inherited | own, {}) if recipe in shipped else (inherited, own)
