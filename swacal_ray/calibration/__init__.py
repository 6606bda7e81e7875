"""What is fitted on held-out data after training: calibrators, scorers, and thresholds with a guarantee."""

from swacal_ray.calibration.base import Calibrator, Scorer
from swacal_ray.calibration.bias import ClassBias
from swacal_ray.calibration.learned import Learned
from swacal_ray.calibration.matrix import Matrix
from swacal_ray.calibration.separate import Separate
from swacal_ray.calibration.temperature import Temperature

__all__ = ["CALIBRATORS", "SCORERS", "Calibrator", "Scorer"]

CALIBRATORS: dict[str, type[Calibrator]] = {part.name: part for part in (Temperature, ClassBias, Matrix)}
"""The first is always fitted: with it the baseline is the rival to beat, and an ensemble a teacher."""
SCORERS: dict[str, type[Scorer]] = {part.name: part for part in (Learned, Separate)}
