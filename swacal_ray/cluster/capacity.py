"""How many workers of what size a cluster can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from swacal_ray.config.schema import check_share
from swacal_ray.config.sections import Cluster
from swacal_ray.environment import MOST_THREADS
from swacal_ray.errors import InputError

_CPUS_PER_GPU = 2
_MOST_DECODERS = 8
# Examples for each worker, below which no more are added unasked. GPUs with fewer must pool BatchNorm in every layer.
_LEAST_ON_CPU, _LEAST_ON_GPU = 8, 16


@dataclass(frozen=True)
class Nodes:
    """`count` nodes of one kind."""

    cpus: int
    gpus: int
    count: int = 1


@dataclass(frozen=True)
class Workers:
    """The workers of one training."""

    count: int
    cpus: int
    """For each worker; also its number of threads."""
    gpu: bool
    decoders: int = 0
    """Further CPUs that may decode streamed data for each worker. With none, decoding shares the workers' own."""
    most: int = 0
    """If their number follows the cluster's size. `count` is then the fewest."""

    def __str__(self) -> str:
        count = f"{self.count} to {self.most}" if self.most else self.count
        return f"{count} worker(s) with {'a GPU' if self.gpu else f'{self.cpus} CPU(s)'} each"

    def copies(self, nodes: Sequence[Nodes]) -> int:
        """How many such groups can train at once."""
        return sum(kind.count * self._on(kind) for kind in nodes) // self.count

    def _on(self, kind: Nodes) -> int:
        return min(kind.gpus, kind.cpus // self.cpus) if self.gpu else kind.cpus // self.cpus


def size_workers(settings: Cluster, batch_size: int, alive: Sequence[Nodes], possible: Sequence[Nodes]) -> Workers:
    """`possible` is the cluster at the autoscaler's limits. What it could never hold is refused."""
    with_gpus = [kind for kind in possible if kind.gpus and kind.cpus and kind.count]
    gpu = settings.device == "gpu" or (settings.device == "auto" and bool(with_gpus))
    room = Workers(1, 1, gpu).copies(possible)
    if gpu:  # those that are up, or else one node's: never everything that the autoscaler could rent
        usual = Workers(1, 1, gpu).copies(alive) or min((kind.gpus for kind in with_gpus), default=1)
    else:  # where one worker's threads can use every CPU, a second would only add the exchange of gradients
        usual = 1 if room <= min(max(kind.cpus for kind in possible), MOST_THREADS) else 2
    workers = settings.fewest or max(min(usual, room, batch_size // (_LEAST_ON_GPU if gpu else _LEAST_ON_CPU)), 1)
    check_share(batch_size, settings.most or workers)
    most = settings.most or workers
    for cpus in range(_CPUS_PER_GPU if gpu else MOST_THREADS, 0, -1):
        if (group := Workers(max(min(most, room), workers), cpus, gpu)).copies(possible):
            decoders = _spare_cpus(group, possible) if gpu else 0
            return replace(group, count=workers, decoders=decoders, most=most if most > workers else 0)
    remedy = "Lower cluster.workers, or add nodes." if room else "Add nodes, or change cluster.device."
    raise InputError(
        f"{workers} worker(s) need a {'GPU' if gpu else 'CPU'} each, but there can be only {room}. {remedy}"
    )


def _spare_cpus(group: Workers, nodes: Sequence[Nodes]) -> int:
    """For each worker, even when trials have taken every GPU."""
    workers = group.copies(nodes) * group.count
    spare = sum(kind.cpus * kind.count for kind in nodes) - workers * group.cpus
    return min(spare // workers, _MOST_DECODERS)
