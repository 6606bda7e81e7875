"""`swacal doctor`: tries all that a job will need, before a cluster is paid for."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from swacal_ray.cluster.checks import GPUS, Finding, look_at_node, reads, tried, usable_gpus, versions
from swacal_ray.cluster.places import check_outlives_job, check_shared, cluster_address
from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.store import Folder


def doctor(settings: Settings) -> list[Finding]:
    own = {"MLflow": partial(_tracks, settings), "weights": partial(_has_weights, settings)}
    data = settings.data.manifest or settings.data.path
    if data and not data.startswith("builtin:") and Folder.at(data).is_local:
        own["data"] = partial(reads, data)  # only the driver needs it
    with ThreadPoolExecutor(1) as thread:
        of_driver = thread.map(tried, own, own.values())
        return [*(_of_cluster(settings) if cluster_address(settings.cluster) else _of_machine(settings)), *of_driver]


def _of_machine(settings: Settings) -> list[Finding]:
    found = [finding for finding in look_at_node(settings, versions(), 0, True) if finding.check != GPUS]
    return [*found, tried(GPUS, partial(usable_gpus, int(settings.cluster.device == "gpu")))]


def _of_cluster(settings: Settings) -> list[Finding]:
    from swacal_ray.cluster.nodes import all_reduce, look_at_nodes
    from swacal_ray.cluster.session import Session

    def places() -> str:
        check_outlives_job(settings)
        if session.has_several_nodes():
            check_shared(settings)
        return "the results will outlive the job"

    def room() -> str:
        return f"a job gets {session.workers(settings.train.batch_size)}"

    try:
        session = Session(settings.cluster, lambda event: None)
    except InputError as error:
        return [Finding("Ray", False, f"{error} Check cluster.address or RAY_ADDRESS, and that the cluster is up.")]
    with closing(session):
        found = look_at_nodes(session, settings, True)
        may_use_gpus = {finding.is_ok for finding in found if finding.check == GPUS} == {True}
        return [*found, *all_reduce(session, may_use_gpus), tried("places", places), tried("room", room)]


def _tracks(settings: Settings) -> str:
    with Tracker(settings, lambda event: None) as tracker:
        return tracker.check()


def _has_weights(settings: Settings) -> str:
    if file := settings.model.checkpoint or (isinstance(settings.pretrained, str) and settings.pretrained):
        return reads(file)
    if not settings.pretrained:
        return "none are needed"
    from swacal_ray.networks.building import describe
    from swacal_ray.networks.pretrained import look_for_weights

    return look_for_weights(describe(settings.model.name, 2, settings.data.size, 0, settings.data.frames))
