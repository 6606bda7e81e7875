"""A network's parameters by their depth, for freezing the first layers and for slowing them."""

import re
from collections.abc import Iterable

_BLOCK = re.compile(r"(.*?\.)??\d+(?=\.)")  # up to the first number, as in `blocks.3` and `layer2.0`


def depths(names: Iterable[str]) -> dict[str, int]:
    """0 before the first numbered block, then 1 and up for each block, and one more for all that follows the last."""
    blocks = {name: found[0] if (found := _BLOCK.match(name)) else None for name in names}
    numbers = {block: number for number, block in enumerate(dict.fromkeys(filter(None, blocks.values())), start=1)}
    result, depth = {}, 0
    for name, block in blocks.items():
        depth = numbers[block] if block else depth + (depth == len(numbers))
        result[name] = depth
    return result
