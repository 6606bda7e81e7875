"""One writer for each run, with no lock server: a file that its holder keeps rewriting.

Leases are numbered and the highest number holds. Taking the next number is an exclusive create, so of two
claimants only one wins. A holder counts as gone when its file stops changing, which needs no agreed clock.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

from swacal_ray.errors import InputError, StorageError, SwacalError
from swacal_ray.store.folder import Folder

_EXPIRY = 45  # seconds


class Lease:
    def __init__(self, run: Folder, say: Callable[[str], None], beat: float = 3, expiry: float = _EXPIRY) -> None:
        self._run, self._folder = run, run / ".lease"
        self._say, self._beat, self._expiry = say, beat, expiry
        self._name = ""
        self._lost = False
        self.outlived = False
        """Set it if workers may go on writing. The lease is then not released, and ends as after a kill."""
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        earlier = self._folder.names()
        if earlier:
            self._outlast(earlier[-1])
        self._name = f"{int(earlier[-1]) + 1 if earlier else 1:09d}"
        try:
            self._folder.create(self._name, _heartbeat())
        except FileExistsError:
            raise self._refusal("another job has just started on it") from None
        if self._is_overtaken():  # this job stalled, and created a number that others had since taken and removed
            self._folder.remove(self._name)
            raise self._refusal("another job has just started on it")
        for name in earlier:
            self._folder.remove(name)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._thread.join()
        if not self.outlived:
            with suppress(StorageError):  # then it simply expires
                self._folder.impatient().write(self._name, b'{"released": true}')

    def check(self) -> None:
        """Raise if another job has taken over, as it may after this one was suspended or cut off."""
        if self._lost:
            raise SwacalError(f"Another job has taken over {self._run}, so this one has stopped.")

    def confirm(self) -> None:
        """The same, by asking storage now."""
        self._lost |= self._is_overtaken()
        self.check()

    def _is_overtaken(self, folder: Folder | None = None) -> bool:
        return max((folder or self._folder).names(), default="") > self._name

    def _renew(self) -> None:
        folder = self._folder.impatient()
        while not self._lost and not self._released.wait(self._beat):
            with suppress(StorageError):  # the next beat tries again
                self._lost |= self._is_overtaken(folder)
                folder.write(self._name, _heartbeat())

    def _outlast(self, name: str) -> None:
        """Return once the holder of lease `name` is known to be gone."""
        first = self._read(name)
        deadline = time.monotonic() + self._expiry
        holder = first
        if not _is_gone(holder):
            self._say(f"Another job has held this run. Waiting up to {self._expiry:g} s for a sign that it still does.")
        while not _is_gone(holder) and time.monotonic() < deadline:
            if holder != first:
                raise self._refusal(f"process {holder.get('pid')} on {holder.get('host')} is writing it")
            time.sleep(self._beat / 3)
            holder = self._read(name)

    def _read(self, name: str) -> dict[str, object]:
        try:
            return json.loads(self._folder.read(name))
        except ValueError:  # it is being created, or is damaged
            return {}
        except FileNotFoundError:
            raise self._refusal("another job has just started on it") from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self._run} is in use: {reason}. Wait for that job, stop it, or choose another name.")


def is_held(run: Folder) -> bool:
    """A look without waiting, which trusts the clocks. Only taking the lease is sure."""
    with suppress(FileNotFoundError, ValueError, IndexError):
        holder = json.loads((run / ".lease").read((run / ".lease").names()[-1]))
        return not _is_gone(holder) and time.time() - holder.get("at", 0) < _EXPIRY
    return False


def _heartbeat() -> bytes:
    holder = {"host": socket.gethostname(), "pid": os.getpid()}
    return json.dumps(holder | {"beat": uuid.uuid4().hex, "at": time.time()}).encode()


def _is_gone(holder: dict[str, object]) -> bool:
    pid = holder.get("pid")
    died_here = holder.get("host") == socket.gethostname() and isinstance(pid, int) and not psutil.pid_exists(pid)
    return died_here or "released" in holder
