"""What the names of files and folders say of the patient, recording or original that an example comes from."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

WHO = "patient|pat|pt|subject|subj|participant|person|individual|user|speaker|signer|actor|case|study|series|exam|scan"
WHO += "|slide|wsi|lesion|specimen|session|recording|video"
"""Things whose examples depend on each other, whatever their labels."""
WHO_OR_WHAT = f"{WHO}|sub|animal|mouse|rec|vid|sequence|seq|track|run|take|camera|cam|site"
NAMED = re.compile(rf"(?:^|[^a-z])(?:{WHO_OR_WHAT})[ _-]?(?:id|no|nr)?[ _#-]?\d+", re.IGNORECASE)
GROUP_FOLDER = re.compile(rf".*{NAMED.pattern}.*|[ps][_-]?\d+", re.IGNORECASE)

_PIECE = r"clip|part|seg|segment|chunk|scene|shot|frame|slice|tile|patch|crop|aug|augmented|view|copy"
_CHANGE = r"aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated?|ation)?|mirror(?:ed)?|zoom(?:ed)?|blur(?:red)?|nois[ey]|copy"
_OF_COPIES = (
    r"(.+)\.rf\.[0-9a-f]+$",  # as Roboflow exports them
    r".+_original_(.+)\.\w+_[0-9a-f-]+$",  # and Augmentor
    rf"(.*\d.*?)[ _.-]+(?:{_CHANGE})(?![a-z])",
    rf"(?:{_CHANGE})[ _-]*\d*[ _-]+(.*[a-z].*\d)$",
)
_OF_PARTS = (
    r"(.+[_-]g\d+)[_-]c\d+$",  # as in UCF101
    rf"(.*?{NAMED.pattern})\D.*\d",
    rf"(.+?)[ _.-]+(?:{_PIECE})[ _-]?\d+",
)
_MOST_PIECES = 8  # of a name, after its id
_DATE = re.compile(r"(?:19|20)\d\d[_.-]?[01]\d(?:[_.-]?[0-3]\d)?(?!\d)")


def originals(stems: Sequence[str]) -> list[str]:
    """What each file is a copy of, or nothing."""
    found = zip(*(_starts(pattern, stems) for pattern in _OF_COPIES), strict=True)
    return [next(filter(None, starts), "") for starts in found]


def of_parts(stems: Sequence[str]) -> Iterator[list[str]]:
    """For each way of naming parts, the whole that each file is a part of, or nothing."""
    return (_starts(pattern, stems) for pattern in _OF_PARTS)


def of_counted(stems: Sequence[str], any_start: bool) -> Iterator[list[str]]:
    """Ids that are followed by endings which come again with other ids, as in `1016042-3` and `17_left`.

    The shortest come first. Ids have a number and are not dates, unless `any_start` will do.
    """
    pieces = [re.split(r"(?<=[^ _.-])(?=[ _.-])", stem) for stem in stems]

    def recur(count: int) -> bool:
        return 2 * len({"".join(own[-count:]) for own in pieces}) <= len(set(stems))

    for count in reversed(list(takewhile(recur, range(1, min(max(map(len, pieces)), _MOST_PIECES + 1))))):
        starts = ["".join(own[:-count]) for own in pieces]
        ids = [start for start in set(starts) if re.search(r"\d", _DATE.sub("", start))]
        if any_start or 2 * len(ids) > len(set(starts)):
            yield starts


def _starts(pattern: str, stems: Sequence[str]) -> list[str]:
    """An original that lies beside its copies or parts belongs with them."""
    starts = [found[1] if found else "" for found in map(re.compile(pattern, re.IGNORECASE).match, stems)]
    known = set(starts)
    return [start or (stem if stem in known else "") for start, stem in zip(starts, stems, strict=True)]
