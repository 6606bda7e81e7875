"""Files on a disk or in S3."""

from swacal_ray.store.folder import FORMAT, Folder, Json, check_format, check_writable, read_input

__all__ = ["FORMAT", "Folder", "Json", "check_format", "check_writable", "read_input"]
