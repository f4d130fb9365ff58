"""Which photos may show the same animal, and so must stay on one side of any split."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import PurePosixPath

from crabsight.core.errors import CrabsightError
from crabsight.data.labels import LabelledPhoto
from crabsight.data.layout import without_layout
from crabsight.data.roles import class_from_name

_FEWEST_FAMILIES, _LARGEST_SHARE = 4, 0.8  # fewer folders or clips, or one this large, are batches and not animals
_BURST_GAP = timedelta(seconds=2)
_STRETCHES = 10  # a lone clip is cut into this many runs of frames

_COPY_MARK = re.compile(r"(_(jpe?g|png))*\.rf\.\w+$|( - | )(copy|副本)( \(\d+\))?$|_(aug|flip|rot)[a-z_]*\d*$")
_NUMBERED = re.compile(r"(.*?)[-_ (]*(\d+)\)?")
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?\d\d){0,5}(?!\d)")
_VIDEO_WORD = re.compile(r"clip|video|frame|(?<![a-z])(vid|mov|mp4|avi)(?![a-z])|视频|帧")

Keys = Sequence[Hashable | None]  # one for each photo; photos with equal keys belong together


@dataclass(frozen=True)
class Groups:
    names: list[str]  # for each photo, its group, named after its first photo
    identified: list[bool]  # for each photo, whether its folder or name tells the animal or clip


def group_photos(photos: Sequence[LabelledPhoto], copies: Iterable[tuple[int, int]], group_by: str = "auto") -> Groups:
    """`group_by` is "auto", "folder", "photo", or a regular expression that picks the animal out of a photo's path.

    Whatever it is, copies of one photo stay together.
    """
    paths = [PurePosixPath(photo.name) for photo in photos]
    links = list(copies)
    identities: list[Keys]
    if group_by == "auto":
        classes = {one.label.casefold() for photo in photos for one in photo.objects}
        identities = [_telling([_animal_folder(path, classes) for path in paths]), _clips(paths)]
        links += [*_links([(path.parent, _original_stem(path)) for path in paths]), *_bursts(photos)]
    elif group_by in {"folder", "photo"}:
        identities = [[path.parent if group_by == "folder" else index for index, path in enumerate(paths)]]
    else:
        identities = [_matches(group_by, paths)]
    links += [link for keys in identities for link in _links(keys)]
    leaders = connect(len(photos), links)
    identified = [any(key is not None for key in keys) for keys in zip(*identities, strict=True)]
    return Groups([photos[leader].name for leader in leaders], identified)


def connect(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each index below `count`, the lowest index that `links` connect it to."""
    parents = list(range(count))

    def leader(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for link in links:
        low, high = sorted(map(leader, link))
        parents[high] = low
    return [leader(index) for index in range(count)]


def _links(keys: Keys) -> list[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    return [(first.setdefault(key, index), index) for index, key in enumerate(keys) if key is not None]


def _telling(keys: Keys) -> Keys:
    """`keys`, without those too coarse to be animals."""
    sizes = Counter(key for key in keys if key is not None)
    if len(sizes) + keys.count(None) < _FEWEST_FAMILIES:
        return [None] * len(keys)
    return [key if sizes[key] <= _LARGEST_SHARE * len(keys) else None for key in keys]


def _animal_folder(path: PurePosixPath, classes: set[str]) -> tuple[str, ...] | None:
    parts = [part.casefold() for part in without_layout(str(path)).parts[:-1]]
    if not parts or parts[-1] in classes:
        return None
    # "females" is a class; "female 3" and "crab_b" are animals.
    is_class = all(class_from_name(word).role for word in re.split(r"[-_ ]+|(?=\d)", parts[-1]))
    return None if is_class else tuple(parts)


def _original_stem(path: PurePosixPath) -> str:
    return _COPY_MARK.sub("", path.stem.casefold())


def _clips(paths: Sequence[PurePosixPath]) -> Keys:
    """The name before a final number, when it is particular: F1_007 and clip_0042 tell, IMG_2274 does not."""
    keys: list[Hashable | None] = []
    frames: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for index, path in enumerate(paths):
        match = _NUMBERED.fullmatch(_original_stem(path))
        prefix = match[1] if match else ""
        is_video = _VIDEO_WORD.search(prefix)
        keys.append((path.parent, prefix) if is_video or re.search(r"\d", _DATE.sub("", prefix)) else None)
        if match and is_video:
            frames[keys[-1]].append((int(match[2]), index))
    keys = list(_telling(keys))
    for clip, numbered in frames.items():
        for place, (_, index) in enumerate(sorted(numbered)):
            keys[index] = keys[index] or (clip, place * _STRETCHES // len(numbered))
    return keys


def _bursts(photos: Sequence[LabelledPhoto]) -> list[tuple[int, int]]:
    """Photos taken moments apart. A camera without a clock stamps every photo alike, which says nothing."""
    stamps = Counter(photo.taken for photo in photos)
    timed: list[tuple[datetime, int]] = sorted(
        (photo.taken, index) for index, photo in enumerate(photos) if photo.taken and stamps[photo.taken] <= 20
    )
    return [(first, second) for (before, first), (after, second) in pairwise(timed) if after - before <= _BURST_GAP]


def _matches(pattern: str, paths: Sequence[PurePosixPath]) -> Keys:
    try:
        found = [re.search(pattern, str(path)) for path in paths]
    except re.error as error:
        raise CrabsightError(f"--group-by {pattern!r} is not a regular expression ({error}).") from None
    if not any(found):
        raise CrabsightError(f"--group-by {pattern!r} matches no photo. Give auto, folder, photo or a pattern.")
    return [match and (match.groups() or match[0]) for match in found]
