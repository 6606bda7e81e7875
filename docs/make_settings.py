"""Rewrites the table in `settings.md` from the settings' types, defaults and docstrings."""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from swacal_ray.config import DEFAULTS, Settings
from swacal_ray.config.scopes import scope_of

STAGES = {"data": "data", "trunk": "trunk", "schedule": "branch", "sweep": "", "none": ""}
"""By scope, for those that are not `evaluation`; and then by what a key starts with."""
OWN_STAGES = {"swa.start": "trunk", "train.epoch_steps": "trunk", "train.soup": "branch", "distill.": "branch"}
OWN_STAGES["eval.choose_on"] = "branch"


def rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    for field, following in pairwise([*definition.body, None]):  # type: ignore[attr-defined]
        if not isinstance(field, ast.AnnAssign):
            continue
        key, kind = prefix + (name := ast.unparse(field.target)), section.model_fields[name].annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from rows(kind, f"{name}.")
            continue
        stage = next((one for start, one in OWN_STAGES.items() if key.startswith(start)), None)
        cells = _shown(DEFAULTS.get(key)), stage or STAGES.get(scope_of(key), "evaluation")
        meaning = " ".join(ast.literal_eval(following.value).split())
        yield f"| `{key if key in DEFAULTS else key + '.<key>'}` | {' | '.join(cells)} | {meaning} |\n"


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def with_table(page: str) -> str:
    table = "|---|---|---|---|\n" + "".join(rows(Settings))
    return re.sub(r"(?<=\| Stage \| Meaning \|\n)(\|.*\n)*", lambda _: table, page)


if __name__ == "__main__":
    file = Path(__file__).with_name("settings.md")
    file.write_text(with_table(file.read_text()))
