"""Settings: what they are, how they are read, and what each of them affects."""

from swacal_ray.config.load import Flat, build, changed, flatten
from swacal_ray.config.schema import Settings
from swacal_ray.config.scopes import DEFAULTS, REPORTED, START, differing, fingerprint, settings_of

__all__ = ["DEFAULTS", "REPORTED", "Flat", "Settings", "build", "changed", "differing", "fingerprint", "flatten"]
__all__ += ["START", "settings_of"]
