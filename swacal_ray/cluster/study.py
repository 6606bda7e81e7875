"""Runs a study as Ray tasks: one CPU for each data set, whose four fits follow one another."""

from collections.abc import Callable, Sequence

import ray

from swacal_ray.errors import SwacalError
from swacal_ray.store.folder import Json
from swacal_ray.study.problems import Problem


def fit_problems(
    problems: Sequence[Problem], loss: str, retries: int, on_result: Callable[[Problem, list[Json]], None]
) -> None:
    task = ray.remote(_fit).options(num_cpus=1, max_retries=retries)
    running = {task.remote(problem, loss): problem for problem in problems}
    while running:
        (ended,), _ = ray.wait(list(running))
        try:
            on_result(running.pop(ended), ray.get(ended))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise SwacalError(f"The study stopped, and the same command goes on with it. {cause}") from None


def _fit(problem: Problem, loss: str) -> list[Json]:
    import torch  # the driver has no use for it

    from swacal_ray.study.fits import fit_all

    torch.set_num_threads(1)
    return fit_all(problem, loss)
