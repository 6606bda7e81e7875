"""Which addresses name a place for files: a local path, or any that fsspec has a driver for."""

import re

from swacal_ray.errors import InputError
from swacal_ray.redact import redact_word

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+):/(/?)([^/]*)")  # one slash is what is left of two in a `Path`
_DRIVERS = {"gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "abfss": "adlfs", "hf": "huggingface_hub"}
_DRIVERS |= {"sftp": "paramiko", "ssh": "paramiko", "smb": "smbprotocol", "oci": "ocifs", "oss": "ossfs"}


def scheme_of(address: str) -> str | None:
    """None for a local path. What could not be opened is refused."""
    if not (found := _SCHEME.match(address)):
        return None
    import fsspec

    (scheme, second_slash, host), shown = found.groups(), redact_word(address)
    if not second_slash or scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise InputError(f"{shown} is neither a local path nor an address such as s3://, gs:// or az://.")
    if ":" in host.rpartition("@")[0] or (scheme == "s3" and set(host) & set("@:")):
        raise InputError(
            f"{shown}: write {scheme}://bucket/prefix; credentials and the endpoint come from the driver's own "
            "variables, such as AWS_*."
        )
    try:
        scheme == "s3" or fsspec.get_filesystem_class(scheme)  # that one is required, and slow to import
    except ImportError as error:
        remedy = f"pip install {_DRIVERS[scheme]}" if scheme in _DRIVERS else error
        raise InputError(f"{shown} needs a driver for {scheme}://, on every node: {remedy}") from None
    return scheme
