"""Libraries that are set up through environment variables get them only for as long as they are used."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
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
