"""The driver's connection to Ray, and its watch over work that runs there."""

import itertools
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import ray

from swacal_ray.cluster.autoscaler import UNKNOWN_COUNT, growth_limits
from swacal_ray.cluster.capacity import Nodes, Workers, size_workers
from swacal_ray.cluster.connect import Parcel, connect
from swacal_ray.cluster.groups import Groups
from swacal_ray.cluster.places import cluster_address, is_on_own_disk
from swacal_ray.config.sections import Cluster
from swacal_ray.errors import SwacalError
from swacal_ray.events import Emit, Event, Notice, Status
from swacal_ray.store import Folder

T = TypeVar("T")
_POLL_SECONDS = 1  # on CPUs, whatever interrupts one of the training threads holds up all
_QUIET_SECONDS = 10  # without an event, before the driver asks whether the work is waiting for nodes
_STOP_SECONDS, _TIDY_SECONDS = 60, 10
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
    def __init__(self, settings: Cluster, emit: Emit, check: Callable[[], None] = lambda: None) -> None:
        """`emit` gets the workers' events, and `check` may raise to stop their work."""
        address = cluster_address(settings)
        self.settings, self.is_private, self.name = settings, address is None, f"swacal-{uuid.uuid4().hex[:8]}"
        self.is_stuck = False
        """Whether work is left that could not be stopped."""
        self.has_usable_gpus = True
        """Else those that Ray counts are left out."""
        self.is_callers = ray.is_initialized()
        self.emit, self._check, self._groups = emit, check, Groups(self.name)
        emit(Status("Joining the Ray cluster" if address else "Starting Ray"))
        with ExitStack() as undo:
            connect(address, settings.most or 1, undo)
            # On the driver's node, which is the one node whose loss ends the job anyway.
            self._here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            self._mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, label_selector=self._here).remote()
            undo.callback(ray.kill, self._mailbox)
            undo.callback(self._groups.close)
            self._undo = undo.pop_all()

    def close(self) -> None:
        if not self.is_stuck:  # else `ray.shutdown` would free memory that a waiting thread uses
            self._undo.close()

    @property
    def post(self) -> Emit:
        """An `Emit` that any process in the cluster can call, without waiting."""
        mailbox = self._mailbox
        return lambda event: mailbox.post.remote(event)

    def alive_nodes(self, only_head: bool = False) -> list[Nodes]:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Nodes(int(r.get("CPU", 0)), int(r.get("GPU", 0))) for r in resources if _HEAD in r or not only_head]

    def workers(self, batch_size: int) -> Workers:
        settings = self.settings if self.has_usable_gpus else self.settings.model_copy(update={"device": "cpu"})
        return size_workers(settings, batch_size, self.alive_nodes(), self.possible_nodes())

    def wait_for_a_first_worker(self) -> None:
        """Where only a node that has come shows how large the others will be."""
        if self._limits is None and not self._workers_seen:
            gpus = int(self.settings.device == "gpu")
            arrived = ray.remote(num_cpus=1, num_gpus=gpus)(lambda: None).remote()
            self.watch(lambda: ray.get(arrived), "a first worker", lambda: ray.cancel(arrived), lambda: True)

    @property
    def this_node(self) -> dict[str, float]:
        """A resource that only the driver's node has."""
        (own,) = (node for node in ray.nodes() if node["NodeID"] == self._here["ray.io/node-id"])
        return {_HEAD if _HEAD in own["Resources"] else f"node:{own['NodeManagerAddress']}": 0.001}

    def on_each_node(self, function: Callable[[], T], seconds: float, gpus: bool = False) -> dict[str, T | Exception]:
        """Its result or its failure, by each node's name. It waits for no free CPU, and sees all of a node's GPUs."""
        nodes = [node for node in ray.nodes() if node["Alive"] and (node["Resources"].get("GPU") or not gpus)]
        variables = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
        task, parcel = ray.remote(num_cpus=0, max_retries=0)(lambda parcel: parcel.opened()), Parcel(function)
        calls = {
            f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})": task.options(
                label_selector={"ray.io/node-id": node["NodeID"]},
                runtime_env={"env_vars": variables} if node["Resources"].get("GPU") else None,
            ).remote(parcel)
            for node in nodes
        }
        ray.wait(list(calls.values()), num_returns=len(calls), timeout=seconds) if calls else None
        return {name: _outcome(call, seconds) for name, call in calls.items()}

    def tidy_each_node(self, function: Callable[[], object]) -> None:
        if not self.is_private and not self.is_stuck:
            self.on_each_node(function, _TIDY_SECONDS)

    def free_cpus(self) -> int:
        """Ray takes a moment to count those that an earlier call has just given back."""
        deadline, total = time.monotonic() + 2, sum(kind.cpus for kind in self.alive_nodes())
        while (free := int(ray.available_resources().get("CPU", 0))) < total and time.monotonic() < deadline:
            time.sleep(0.1)
        return free

    def possible_nodes(self) -> list[Nodes]:
        """The cluster at the autoscaler's limits, or as it is if it has none."""
        growth = self._limits
        if growth is None:  # nothing is refused then, and a hopeless wait times out
            likely = self._workers_seen or {Nodes(cpus=1, gpus=int(self.settings.device == "gpu"))}
            growth = [replace(kind, count=UNKNOWN_COUNT) for kind in likely]
        return self.alive_nodes(only_head=True) + growth if growth else self.alive_nodes()

    def has_several_nodes(self) -> bool:
        return sum(kind.count for kind in self.possible_nodes()) > 1

    def only_here(self, files: Folder) -> dict[str, Any]:
        """If no other node can read `files`, the options that keep a task on this one, even on a head without CPUs."""
        is_own = files.is_local and self.has_several_nodes() and is_on_own_disk(Path(files.url))
        return {"label_selector": self._here, "num_cpus": 0} if is_own else {}

    @cached_property
    def _limits(self) -> list[Nodes] | None:
        if self.is_private:
            return []
        on_head = ray.remote(growth_limits).options(num_cpus=0, resources={_HEAD: 0.001})
        return ray.get(on_head.remote(ray.get_runtime_context().gcs_address))

    @property
    def _workers_seen(self) -> set[Nodes]:
        heads = self.alive_nodes(only_head=True)
        return {
            kind
            for kind in self.alive_nodes()
            if kind.cpus and (kind not in heads or self.alive_nodes().count(kind) > 1)
        }

    def has_reserved_room(self) -> bool:
        """Elastic training asks for none until there is some."""
        return self._groups.are_any()

    def watch(
        self, work: Callable[[], T], needs: str, stop: Callable[[], object], lacks_nodes: Callable[[], bool] = bool
    ) -> T:
        """Run `work` in a thread and pass on the workers' events. If that ends early, `stop` must make `work` return.

        Ctrl-C thus reaches this thread and not Ray's handlers, and a wait for nodes that never come can be ended.
        """
        crowded = ray.available_resources().get("CPU", 0) < 1  # tasks then wait without any placement group
        result: Future[T] = Future()
        self.is_stuck = True
        threading.Thread(target=_settle, args=(result, work), daemon=True).start()
        try:
            self._follow(result, needs, crowded, lacks_nodes)
        finally:
            deadline = time.monotonic() + _STOP_SECONDS
            while not result.done() and time.monotonic() < deadline:
                stop()
                wait([result], 0.2)
            self.is_stuck = not result.done()
        return result.result()

    def _follow(self, result: Future[T], needs: str, crowded: bool, lacks_nodes: Callable[[], bool]) -> None:
        last_event, told = time.monotonic(), False
        for turn in itertools.count():
            ended = bool(wait([result], _POLL_SECONDS).done)
            for event in ray.get(self._mailbox.take.remote()):
                self.emit(event)
                last_event, told, crowded = time.monotonic(), False, False
            if ended:
                break
            self._check()
            if turn % 3 == 0:
                self._groups.free_abandoned()
            quiet, limit = time.monotonic() - last_event, self.settings.wait_minutes
            if quiet > min(_QUIET_SECONDS, 30 * limit) and (crowded or lacks_nodes() or self._groups.any_waiting()):
                if quiet > 60 * limit:
                    raise SwacalError(
                        f"Gave up after waiting {limit:g} minute(s) for {needs}. Nothing is lost: run the command "
                        "again, with fewer cluster.workers or a longer cluster.wait_minutes if need be."
                    )
                if not told:
                    self.emit(Notice(f"Waiting for {needs}, for {limit:g} minute(s) at most."))
                    told = True


def _outcome(call: Any, seconds: float) -> Any:
    try:
        return ray.get(call, timeout=0)
    except ray.exceptions.GetTimeoutError:
        ray.cancel(call, force=True)
        return TimeoutError(f"no answer within {seconds:g} s")
    except ray.exceptions.RayError as error:
        return getattr(error, "cause", None) or error


def _settle(result: Future[T], work: Callable[[], T]) -> None:
    try:
        result.set_result(work())
    except BaseException as error:
        result.set_exception(error)
