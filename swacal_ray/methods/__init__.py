"""The methods that compete in a run, in the order of its report. The first is the baseline."""

from swacal_ray.methods.base import Method
from swacal_ray.methods.deep_ensemble import DeepEnsemble
from swacal_ray.methods.distilled import Distilled
from swacal_ray.methods.probe import Probe
from swacal_ray.methods.sgd import McDropout, Sgd
from swacal_ray.methods.soup import Soup
from swacal_ray.methods.swa import EnsembleLogits, EnsembleProbs, Swa
from swacal_ray.methods.swag import Swag

__all__ = ["METHODS", "Method"]

METHODS: dict[str, type[Method]] = {
    part.name: part
    for part in (Sgd, McDropout, Swa, EnsembleProbs, EnsembleLogits, Probe, Soup, Swag, DeepEnsemble, Distilled)
}
