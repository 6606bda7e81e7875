"""Keeps credentials out of everything that is stored or shown."""

import re

_USERINFO = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]+)@")  # a password may hold a slash or an @ itself
_QUERY_SECRET = re.compile(r"([?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|credential)[\w.-]*=)[^&;\s]+", re.IGNORECASE)


def redact(text: str) -> str:
    """`text` with the user, password and secret query values of every URI masked."""
    return _QUERY_SECRET.sub(r"\1***", _USERINFO.sub("***@", text))


def redact_uri(uri: str) -> str:
    """For text that is known to be one address, which may hold spaces, or secrets anywhere in its query."""
    return uri if uri.startswith("sqlite:") else re.sub(r"\?.*", "?***", re.sub(r"(?<=://).*@", "***@", uri))
