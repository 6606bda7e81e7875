"""Runs the checks on every node of a cluster at once."""

from datetime import timedelta
from functools import partial

import ray

from swacal_ray.cluster.checks import GPUS, VERSIONS, Finding, look_at_node, tried, versions
from swacal_ray.cluster.session import Session
from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.events import Notice

_SECONDS, _MEETING_SECONDS = 25, 15
_CHEAP_SECONDS = 120  # a job would rather wait for a slow node than refuse it


def look_at_nodes(session: Session, settings: Settings, is_thorough: bool = False) -> list[Finding]:
    look = partial(_look_here, settings, versions(), is_thorough)
    results = session.on_each_node(look, _SECONDS if is_thorough else _CHEAP_SECONDS)
    # A job outlives a node that is lost or slow just now.
    passing = () if is_thorough else (TimeoutError, ray.exceptions.RayError)
    return _gathered({node: one for node, one in results.items() if not isinstance(one, passing)}, "swacal")


def check_before_work(session: Session, settings: Settings) -> None:
    """Other versions only get a word, as they mostly work. Unless told, GPUs of which none is usable are left out."""
    has_gpus = sum(bool(kind.gpus) for kind in session.alive_nodes())
    if session.is_private and not has_gpus:
        return
    failed = [finding for finding in look_at_nodes(session, settings) if not finding.is_ok]
    unusable = [finding for finding in failed if finding.check == GPUS]
    if unusable and settings.cluster.device == "auto" and len(unusable) == has_gpus:
        session.has_usable_gpus = False
        session.emit(Notice(f"Training on CPUs. {unusable[0].text}"))
    harmless = {VERSIONS, *[GPUS] * (not session.has_usable_gpus)}
    if lines := [f"Node {one.node}: {one.text}" for one in failed if one.check not in harmless]:
        raise InputError("\n".join(lines))
    for finding in (finding for finding in failed if finding.check == VERSIONS):
        session.emit(Notice(f"Node {finding.node}: {finding.text}"))


def all_reduce(session: Session, may_use_gpus: bool) -> list[Finding]:
    """Over NCCL among the nodes with GPUs, if there are any, and else over Gloo among all."""
    import torch.distributed as dist

    nodes = [node for node in ray.nodes() if node["Alive"]]
    with_gpus = [node for node in nodes if may_use_gpus and node["Resources"].get("GPU")]
    ranks, host = [node["NodeID"] for node in with_gpus or nodes], ray.util.get_node_ip_address()
    store = dist.TCPStore(host, 0, is_master=True, wait_for_workers=False)  # type: ignore[attr-defined]
    reduce = partial(_reduce, "nccl" if with_gpus else "gloo", host, store.port, ranks)
    return _gathered(
        session.on_each_node(lambda: [tried("all-reduce", reduce)], _SECONDS, bool(with_gpus)), "all-reduce"
    )


def _look_here(settings: Settings, expected: dict[str, str], is_thorough: bool) -> list[Finding]:
    (own,) = (node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
    return list(look_at_node(settings, expected, int(own["Resources"].get("GPU", 0)), is_thorough))


def _reduce(backend: str, host: str, port: int, ranks: list[str]) -> str:
    import torch
    import torch.distributed as dist

    rank, patience = ranks.index(ray.get_runtime_context().get_node_id()), timedelta(seconds=_MEETING_SECONDS)
    try:
        store = dist.TCPStore(host, port, timeout=patience)  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=rank, world_size=len(ranks), timeout=patience)
        try:
            dist.all_reduce(total := torch.ones(1, device="cuda" if backend == "nccl" else "cpu"))
        finally:
            dist.destroy_process_group()
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{str(error).splitlines()[0]} Open all TCP ports between the nodes, and name their network interface "
            f"as {backend.upper()}_SOCKET_IFNAME."
        ) from None
    return f"{int(total)} node(s) added up over {backend}"


def _gathered(results: dict[str, list[Finding] | Exception], check: str) -> list[Finding]:
    remedy = "Install swacal-ray and its dependencies there, and look at that node's log."
    return [
        finding._replace(node=node)
        for node, result in results.items()
        for finding in (result if isinstance(result, list) else [Finding(check, False, f"{result!r}. {remedy}")])
    ]
