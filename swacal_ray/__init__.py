"""Train classifiers whose confidence can be trusted.

The Python API is imported on first use, so that the command line starts at once. It uses neither Ray nor MLflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swacal_ray.api import fit_temperature, load, plot_reliability, score
    from swacal_ray.errors import InputError

__version__ = "0.1.0.dev0"
__all__ = ["InputError", "fit_temperature", "load", "plot_reliability", "score"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("swacal_ray.api"), name)
