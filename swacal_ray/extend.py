"""All that a part of your own needs. `docs/extending.md` has an example of each."""

from swacal_ray.calibration.base import Calibrator, Labelled, Outputs, Scorer
from swacal_ray.data.manifest import Example
from swacal_ray.data.sources.base import Source
from swacal_ray.methods.base import Method
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.train import Branch, baseline, tail
from swacal_ray.swa.schedule import Cycles, Decay
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.optimizers.base import Optimizer

__all__ = ["Augmentation", "Calibrator", "Method", "Optimizer", "Scorer", "Source"]
__all__ += ["Branch", "Cycles", "Decay", "Derive", "Example", "Labelled", "Outputs", "baseline", "tail"]
