"""Keeps credentials out of everything that is stored or shown."""

import re

_USERINFO = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]+)@")  # a password may hold a slash or an @ itself
_BARE_USERINFO = re.compile(r"(?<![^\s/='\"(])[^\s/:='\"(]*:(?!//)\S*@")  # without a scheme, or made a path
_QUERY_SECRET = re.compile(r"([?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|credential)[\w.-]*=)[^&;\s]+", re.IGNORECASE)


def redact(text: str) -> str:
    """`text` with the user, password and secret query values of every address masked."""
    return _QUERY_SECRET.sub(r"\1***", _BARE_USERINFO.sub("***@", _USERINFO.sub("***@", text)))


def redact_word(word: str) -> str:
    """For one argument or value, in which a password may also hold spaces."""
    return redact(re.sub(r"(?<=:)[^/@][^@]*(?=@)", lambda password: "".join(password[0].split()), word))


def redact_uri(uri: str) -> str:
    """For text that is known to be one address, which may hold spaces, or secrets anywhere in its query."""
    if uri.startswith("sqlite:"):
        return uri
    return re.sub(r"\?.*", "?***", re.sub(r"^([\w+.-]+://)?.*@", r"\1***@", uri))
