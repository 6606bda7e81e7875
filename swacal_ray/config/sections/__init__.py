"""The settings of each section. `docs/settings.md` is made from their types, defaults and docstrings."""

from swacal_ray.config.sections.data import Augment, Data
from swacal_ray.config.sections.results import Decide, Eval
from swacal_ray.config.sections.searches import Study, Sweep
from swacal_ray.config.sections.services import Cluster, Tracking
from swacal_ray.config.sections.training import Confidence, Distill, Model, Swa, Train

__all__ = ["Augment", "Cluster", "Confidence", "Data", "Decide", "Distill", "Eval"]
__all__ += ["Model", "Study", "Swa", "Sweep", "Tracking", "Train"]
