"""Files on a disk or in S3."""

from swacal_ray.store.documents import Json
from swacal_ray.store.folder import Folder, check_writable, read_input
from swacal_ray.store.seal import FORMAT

__all__ = ["FORMAT", "Folder", "Json", "check_writable", "read_input"]
