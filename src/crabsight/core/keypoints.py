"""The names of key points: their order in arrays, and which of them swap in a mirror."""

import re
from collections.abc import Iterable, Sequence

TAIL_POINTS = ("hinge", "tip")  # where the flap meets the body's rear edge, and its free end
MIRRORED = " mirrored"  # ends the name of an unnamed point whose twin a dataset declares

_OPPOSITES = {"left": "right", "right": "left", "l": "r", "r": "l", "左": "右", "右": "左"}
# A whole word, also in camelCase, or a lone letter as in spine_l and L1.
_SIDE = re.compile(
    r"(?<![A-Za-z])(?i:left|right)(?![a-z])|(?<![A-Za-z])[LRlr](?![A-Za-z])|(?<=[a-z])(Left|Right|L|R)(?![a-z])|[左右]"
)


def ordered_point_names(names: Iterable[str]) -> tuple[str, ...]:
    """Each once. The hinge and the tip come first, unless there are only other points."""
    distinct = dict.fromkeys(names)
    if distinct and distinct.keys().isdisjoint(TAIL_POINTS):
        return tuple(distinct)
    return tuple(dict.fromkeys(TAIL_POINTS) | distinct)


def mirror_indices(names: Sequence[str]) -> list[int]:
    """For each name, the index of what it becomes in a mirror: its own, its twin's, or -1 if the twin is missing."""
    index_of = {name.casefold(): index for index, name in enumerate(names)}
    indices = []
    for index, name in enumerate(names):
        twins = (
            name + MIRRORED,
            name.removesuffix(MIRRORED),
            _SIDE.sub(lambda side: _OPPOSITES[side[0].lower()], name),
        )
        twin = next(
            (index_of[other.casefold()] for other in twins if other != name and other.casefold() in index_of), None
        )
        has_side = any(
            side[0].lower() not in {"l", "r"} for side in _SIDE.finditer(name)
        )  # a lone letter may be anything
        indices.append(twin if twin is not None else -1 if has_side else index)
    return indices
