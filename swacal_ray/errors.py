"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Sequence


class SwacalError(Exception):
    """The run could not go on."""


class InputError(SwacalError):
    """Settings or data that cannot work. The message says what is wrong, where, and what to do."""


class DivergedError(SwacalError):
    """Training reached numbers that are not finite."""


def exit_code(error: BaseException) -> int:
    return 130 if isinstance(error, KeyboardInterrupt) else 2 if isinstance(error, InputError) else 1


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
