"""The process and its machine: variables, cores and memory."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MOST_THREADS = 8  # more hardly speed up one worker, and are better spent on other trials
_MALLOC = {-1: 2**28, -2: 2**27, -3: 2**25}  # glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Libraries that are set up through variables get them only for as long as they are used."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def memory_limit() -> int:
    """Bytes: the machine's, or the container's if that is less."""
    import psutil

    files = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
    limits = [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdecimal()]
    return min([psutil.virtual_memory().total, *limits])


def cores() -> int:
    return os.cpu_count() or 1


def keep_freed_memory() -> None:
    """glibc would hand a step's activations back to the kernel, and fault them in again page by page in the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _MALLOC.items():
            mallopt(option, value)
