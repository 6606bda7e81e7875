"""The kinds of value that settings take, and how each is read from text."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from swacal_ray.addresses import scheme_of
from swacal_ray.errors import InputError
from swacal_ray.redact import redact_word


def _none_if_unset(value: Any) -> Any:
    return None if value in ("auto", "null", "~", "") else value


def folder_name(name: str) -> str:
    if name.startswith(".") or set(name) & set("/\\*?[]:"):
        raise ValueError("a name is one folder under `storage`: no leading dot, and none of / \\ * ? [ ] :")
    return name


def _location(url: str) -> str:
    try:
        scheme_of(url.removeprefix("file://"))
    except InputError as error:
        raise ValueError(str(error).removeprefix(redact_word(url)).lstrip(": ")) from None
    return url


Auto = BeforeValidator(_none_if_unset)
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_location)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Range(Section):
    """Typed as `LOW..HIGH`, and sampled evenly on a logarithmic scale."""

    low: Positive
    high: Positive

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError("a range is LOW..HIGH, with the lower value first")
        return self


def _values(value: Any) -> Any:
    """Reads `[1, 2]` or `1,2`."""
    if not isinstance(value, str):
        return value
    words = [word.strip() for word in _unwrapped(value.strip(), "[]", "()").split(",") if word.strip()]
    return [_unwrapped(word, "''", '""') for word in words]


def _unwrapped(text: str, *pairs: str) -> str:
    """Without a pair that encloses all of it, which those of `(a) or (b)` do not."""
    for first, last in map(tuple, pairs):
        depths = accumulate((letter == first) - (letter == last) for letter in text[:-1])
        if len(text) > 1 and text[0] + text[-1] == first + last and (first == last or all(depths)):
            return text[1:-1]
    return text


def _range(value: Any) -> Any:
    low, dots, high = value.partition("..") if isinstance(value, str) else ("", "", "")
    return {"low": low, "high": high} if dots else value


def _three(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 3):
        raise ValueError("give one number, or three for red, green and blue")
    return values * (3 // len(values))


def _rising(window: tuple[float, float]) -> tuple[float, float]:
    if window[0] >= window[1]:
        raise ValueError("a window is LOW,HIGH: the values that become black and white")
    return window


def _count_or_span(value: Any) -> int | str:
    ends = [end.strip() for end in str(value).removesuffix(".0").split("..")]
    if len(ends) > 2 or not all(end.isdecimal() for end in ends) or not 0 < int(ends[0]) <= int(ends[-1]):
        raise ValueError("give a whole number from 1 up, or FEWEST..MOST")
    return int(ends[0]) if int(ends[0]) == int(ends[-1]) else "..".join(ends)


def _axes(given: Any) -> Any:
    """A range stays text, and the values of a list stay as they are, until their own setting reads them."""
    axes: dict[str, Any] = {}
    for key, value in given.items():
        if isinstance(value, str) and re.fullmatch(r"[\d.eE+\s-]*\d\s*\.\.\s*[\d.eE+\s-]+", value):
            axes[key] = value
        elif value is not None:
            axes[key] = tuple(listed if isinstance(listed := _values(value), Iterable) else [value])
    return {key: values for key, values in axes.items() if values}


CountOrSpan = Annotated[int | str, BeforeValidator(_count_or_span)]
Axes = Annotated[dict[str, str | tuple[Any, ...]], BeforeValidator(_axes)]
T = TypeVar("T")
Listed = Annotated[tuple[T, ...], BeforeValidator(_values), AfterValidator(lambda values: tuple(dict.fromkeys(values)))]
Channels = Annotated[tuple[T, ...], BeforeValidator(_values), AfterValidator(_three)]
Window = Annotated[tuple[float, float], BeforeValidator(_values), AfterValidator(_rising)]
ListedOrRange = Annotated[
    Annotated[Listed[T], Tag("list")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "list"),
    BeforeValidator(_range),
]
