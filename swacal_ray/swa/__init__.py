"""Stochastic weight averaging for any PyTorch loop; see `docs/swa.md`. It needs neither Ray nor MLflow.

The names are imported on first use, since a run plans its schedules without waiting for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swacal_ray.swa.averaging import average
    from swacal_ray.swa.scheduler import Scheduler
    from swacal_ray.swa.snapshots import Snapshots

__all__ = ["Scheduler", "Snapshots", "average"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'averaging' if name == 'average' else name.lower()}"), name)
