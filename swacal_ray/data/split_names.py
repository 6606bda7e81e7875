"""What people call the splits."""

import re

_SPELLINGS = {
    "train": "train training trn trainval trainvalid",
    "val": "val valid validation validate validating dev eval evaluation",
    "calib": "calib calibration",
    "test": "test testing tst holdout heldout",
}
_ENDINGS = "", "set", "data", "dataset", "images", "imgs"
SPLIT_NAMES = {name + end: split for split, names in _SPELLINGS.items() for name in names.split() for end in _ENDINGS}


def words_of(name: str) -> list[str]:
    """`isHeld-out2` has `is` and `heldout`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall("[a-z]+", re.sub(r"(?<=h[eo]ld)[ _-](?=out)", "", spaced))


def split_in(name: str) -> str | None:
    """The one split that a name such as `seg_train`, `PublicTest` or `test-00001.parquet` has as a word."""
    found = {SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES}
    return found.pop() if len(found) == 1 else None
