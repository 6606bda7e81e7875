"""The driver's connection to Ray, and its watch over work that runs there."""

import atexit
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import psutil
import ray

from swacal_ray.cluster import connect
from swacal_ray.cluster.autoscaler import growth_limits
from swacal_ray.cluster.capacity import Nodes, Team, form_team
from swacal_ray.cluster.groups import Groups
from swacal_ray.cluster.places import cluster_address, is_on_own_disk
from swacal_ray.config.sections import Cluster
from swacal_ray.errors import SwacalError, exit_code
from swacal_ray.pipeline.events import Emit, Event, Notice, Status
from swacal_ray.store.folder import Folder

T = TypeVar("T")
_POLL_SECONDS = 1  # on CPUs, whatever interrupts one of the training threads holds up all
_QUIET_SECONDS = 10  # without an event, before the driver asks whether the work is waiting for nodes
_HEAD = "node:__internal_head__"


class _Mailbox:
    def __init__(self) -> None:
        self._events: list[Event] = []

    def post(self, event: Event) -> None:
        self._events.append(event)

    def take(self) -> list[Event]:
        events, self._events = self._events, []
        return events


class Session:
    def __init__(self, settings: Cluster, emit: Emit) -> None:
        address = cluster_address(settings)
        self.settings, self.is_private = settings, address is None
        self._is_abandoned = False
        emit(Status("Joining the Ray cluster" if address else "Starting Ray"))
        on_terminate = signal.getsignal(signal.SIGTERM)
        if address:
            connect.join(address)
        else:
            connect.start_private(settings.workers or 1)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler prints a native stack trace
        # On the driver's node, which is the one node whose loss ends the job anyway.
        self._here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, label_selector=self._here).remote()

    def close(self) -> None:
        """Ray ends every actor and placement group of a driver that leaves."""
        if not self._is_abandoned:
            ray.shutdown()

    @property
    def post(self) -> Emit:
        """An `Emit` that any process in the cluster can call, without waiting."""
        mailbox = self._mailbox
        return lambda event: mailbox.post.remote(event)

    def alive_nodes(self, only_head: bool = False) -> list[Nodes]:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Nodes(int(r.get("CPU", 0)), int(r.get("GPU", 0))) for r in resources if _HEAD in r or not only_head]

    def possible_nodes(self) -> list[Nodes]:
        """The cluster at the autoscaler's limits, or as it is if it has none."""
        return self.alive_nodes(only_head=True) + self._growth if self._growth else self.alive_nodes()

    def has_several_nodes(self) -> bool:
        return sum(kind.count for kind in self.possible_nodes()) > 1

    def only_here(self, files: Folder) -> dict[str, Any]:
        """If no other node can read `files`, the options that keep a task on this one, even on a head without CPUs."""
        is_own = files.is_local and self.has_several_nodes() and is_on_own_disk(Path(files.url))
        return {"label_selector": self._here, "num_cpus": 0} if is_own else {}

    @cached_property
    def _growth(self) -> list[Nodes]:
        if self.is_private:
            return []
        on_head = ray.remote(growth_limits).options(num_cpus=0, resources={_HEAD: 0.001})
        seen = set(self.alive_nodes()) - set(self.alive_nodes(only_head=True))
        likely = list(seen) or [Nodes(cpus=1, gpus=int(self.settings.device == "gpu"))]
        return ray.get(on_head.remote(ray.get_runtime_context().gcs_address, likely))

    def team(self, batch_size: int) -> Team:
        return form_team(self.settings, batch_size, self.alive_nodes(), self.possible_nodes())

    def watch(self, work: Callable[[], T], needs: str, emit: Emit, check: Callable[[], None] = lambda: None) -> T:
        """Run `work` in a thread and pass on the workers' events, until it ends or `check` raises.

        Ctrl-C thus reaches this thread and not Ray's handlers, and a wait for nodes that never come can be ended.
        Any exception from here must end the command.
        """
        try:
            return self._follow(work, needs, emit, check)
        except BaseException as error:
            # Threads may still wait inside Ray. Nothing can stop them, and `ray.shutdown` would free memory that they
            # use. So the process leaves ahead of Ray's own exit handler, and a cluster cleans up as after a kill.
            self._is_abandoned = True
            atexit.register(_leave, exit_code(error))
            raise

    def _follow(self, work: Callable[[], T], needs: str, emit: Emit, check: Callable[[], None]) -> T:
        crowded = ray.available_resources().get("CPU", 0) < 1  # tasks then wait without any placement group
        result: Future[T] = Future()
        threading.Thread(target=_settle, args=(result, work), daemon=True).start()
        groups, last_event, told = Groups(), time.monotonic(), False
        for turn in itertools.count():
            ended = bool(wait([result], _POLL_SECONDS).done)
            for event in ray.get(self._mailbox.take.remote()):
                emit(event)
                last_event, told, crowded = time.monotonic(), False, False
            if ended:
                break
            check()
            if turn % 3 == 0:
                groups.free_abandoned()
            quiet, limit = time.monotonic() - last_event, self.settings.wait_minutes
            if quiet > min(_QUIET_SECONDS, 30 * limit) and (crowded or groups.any_waiting()):
                if quiet > 60 * limit:
                    raise SwacalError(
                        f"Gave up after waiting {limit:g} minute(s) for {needs}. Nothing is lost: run the command "
                        "again, with fewer cluster.workers or a longer cluster.wait_minutes if need be."
                    )
                if not told:
                    emit(Notice(f"Waiting for {needs}, for {limit:g} minute(s) at most."))
                    told = True
        return result.result()


def _leave(code: int) -> None:
    for process in psutil.Process().children(recursive=True):  # those of a private Ray
        with suppress(psutil.NoSuchProcess):
            process.kill()
    os._exit(code)


def _settle(result: Future[T], work: Callable[[], T]) -> None:
    try:
        result.set_result(work())
    except BaseException as error:
        result.set_exception(error)
