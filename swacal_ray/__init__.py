"""Train classifiers whose confidence can be trusted.

The Python API is imported on first use, so that the command line starts at once. Only training uses Ray and MLflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swacal_ray.errors import DivergedError, InputError, StorageError, SwacalError
from swacal_ray.version import __version__

if TYPE_CHECKING:
    from swacal_ray.api import (
        Run,
        adapt,
        calibrate,
        certify,
        compare,
        doctor,
        evaluate,
        fit_temperature,
        load,
        monitor,
        plot_reliability,
        prepare,
        promote,
        prune,
        runs,
        score,
        sweep,
        train,
    )

__all__ = ["Run", "adapt", "calibrate", "evaluate", "load", "monitor", "prepare", "promote", "sweep", "train"]
__all__ += ["certify", "compare", "doctor", "prune", "runs"]
__all__ += ["fit_temperature", "plot_reliability", "score"]
__all__ += ["DivergedError", "InputError", "StorageError", "SwacalError", "__version__"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("swacal_ray.api"), name)
