"""Works off stages. `work` is all that a worker does, in this process or on Ray, so both give the same results."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from swacal_ray.config.sections import Cluster
from swacal_ray.environment import MOST_THREADS, cores, keep_freed_memory
from swacal_ray.errors import InputError
from swacal_ray.events import Emit
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Trunk

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker


def pending(stages: Sequence[Stage]) -> list[Stage]:
    """Those that may have to run: the ones that are not done, and whatever is made from them without training."""
    left: dict[str, Stage] = {}
    for stage in stages:
        if (not stage.steps and any(parent.key in left for parent in stage.parents)) or not stage.is_done():
            left[stage.key] = stage
    return list(left.values())


def work(stages: Sequence[Stage], worker: Worker) -> None:
    """Run those that are not done. A worker that was restarted finds its place just as a repeated command does."""
    for stage in stages:
        if not worker.on_first(stage.is_done):
            worker.on_first(stage.begin)
            worker.on_first(partial(stage.finish, stage.run(worker)))


def work_here(stages: Sequence[Stage], settings: Cluster, emit: Emit, earlier: Worker | None = None) -> Worker | None:
    """As the only worker, which it returns for the next call. PyTorch's generators are left as they were."""
    if not stages:
        return earlier
    import torch

    from swacal_ray.stages.worker import Worker
    from swacal_ray.swa.world import World

    wants_gpu = settings.device != "cpu" and any(stage.needs_workers for stage in stages)
    gpus = [torch.cuda.current_device()] if wants_gpu and torch.cuda.is_available() else []
    if wants_gpu and settings.device == "gpu" and not gpus:
        raise InputError("cluster.device=gpu, but PyTorch finds no GPU on this machine.")
    world = World(device=torch.device(f"cuda:{gpus[0]}" if gpus else "cpu"))
    with torch.random.fork_rng(devices=gpus), torch.enable_grad(), ExitStack() as restore:
        if settings.executor == "auto":  # as the worker on Ray that it stands in for
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(min(cores(), MOST_THREADS))
            keep_freed_memory()
        worker = Worker(stages[0].plan, Trunk, world, emit)
        if earlier:
            worker.take_over(earlier)
        work(stages, worker)
    return worker


def for_workers(stages: Sequence[Stage]) -> tuple[list[Stage], list[Stage]]:
    """Those that need the workers or that they wait for, and the others, which would only keep GPUs idle."""
    awaited: set[str] = set()
    for stage in reversed(stages):
        if stage.needs_workers or stage.key in awaited:
            awaited |= {one.key for one in (stage, *stage.parents, *stage.after)}
    return [s for s in stages if s.key in awaited], [s for s in stages if s.key not in awaited]


def in_waves(stages: Sequence[Stage]) -> list[list[list[Stage]]]:
    """Waves that follow one another. A wave has a list of stages for each seed, and those can run side by side."""
    places: dict[str, tuple[int, int | None]] = {}
    waves: dict[int, dict[int | None, list[Stage]]] = {}
    for stage in stages:
        lane = _seed_of(stage)
        before = [places[one.key] for one in (*stage.parents, *stage.after) if one.key in places]
        places[stage.key] = wave, lane = max((w + (other != lane) for w, other in before), default=0), lane
        waves.setdefault(wave, {}).setdefault(lane, []).append(stage)
    return [list(waves[wave].values()) for wave in sorted(waves)]


def _seed_of(stage: Stage) -> int | None:
    """None for what is made from several seeds without training."""
    seeds = set() if stage.steps else set(map(_seed_of, stage.parents))
    return None if len(seeds) > 1 or None in seeds else stage.plan.settings.seed
