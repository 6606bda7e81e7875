"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Sequence

from swacal_ray.redact import redact


class SwacalError(Exception):
    """The run could not go on."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class InputError(SwacalError):
    """Settings or data that cannot work. The message says what is wrong, where, and what to do."""


class DivergedError(SwacalError):
    """Training reached numbers that are not finite."""


class StorageError(SwacalError):
    """Storage refused a request, or stayed out of reach."""


class DamagedFileError(SwacalError):
    """A stored file is not what was written."""

    def __init__(self, file: str) -> None:
        super().__init__(f"{file} is damaged. Delete it, and repeat the command that made it.")
        self.file = file

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DamagedFileError, (self.file,)


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
