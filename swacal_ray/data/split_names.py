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


def among(splits: dict[str, str]) -> dict[str, str]:
    """Beside another for validation, `evaluation` is the test. Beside another for training, `trainval` is nothing."""
    vague = {name for name in splits if re.search("eval|trainval", name.lower())}
    taken = {split for name, split in splits.items() if name not in vague}
    clashing = {name for name in vague if splits[name] in taken}
    return {n: "test" if n in clashing else s for n, s in splits.items() if n not in clashing or s == "val"}
