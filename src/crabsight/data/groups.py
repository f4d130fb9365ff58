"""Which photos may show the same animal, and so must stay on one side of any split."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import dropwhile, pairwise
from pathlib import PurePosixPath

from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr
from crabsight.data.labels import LabelledPhoto
from crabsight.data.layout import without_layout

_FEWEST_FAMILIES, _LARGEST_SHARE = 3, 0.8  # fewer folders or clips, or one this large, are batches and not animals
_MANY_FOLDERS = 6  # with this many, their sub-folders are taken as days or views of one animal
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
        classes = {shape.label.casefold() for photo in photos for shape in photo.objects}
        plain = [without_layout(photo.name) for photo in photos]
        clips, runs_of_frames = _clips(plain)
        identities = [_animal_folders(plain, classes), clips]
        # A mere namesake in another split is another photo, but a marked copy is not.
        marked = [
            (path.parent, _original_stem(path)) if _COPY_MARK.search(path.stem.casefold()) else None for path in plain
        ]
        namesakes = [(path.parent, _original_stem(path)) for path in paths]
        links += [*_links(marked), *_links(namesakes), *_links(runs_of_frames), *_bursts(photos)]
    elif group_by in {"folder", "photo"}:
        identities = [[path.parent if group_by == "folder" else index for index, path in enumerate(paths)]]
    else:
        identities = [_matches(group_by, paths)]
    links += [link for keys in identities for link in _links(keys)]
    roots = connected_components(len(photos), links)
    identified = [any(key is not None for key in keys) for keys in zip(*identities, strict=True)]
    return Groups([photos[root].name for root in roots], identified)


def connected_components(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each index below `count`, the lowest index that `links` connect it to."""
    parents = list(range(count))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for link in links:
        low, high = sorted(map(root, link))
        parents[high] = low
    return [root(index) for index in range(count)]


def _links(keys: Keys) -> list[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    return [(first.setdefault(key, index), index) for index, key in enumerate(keys) if key is not None]


def _telling(keys: Keys) -> Keys:
    """`keys`, without those too coarse to be animals."""
    sizes = Counter(key for key in keys if key is not None)
    if len(sizes) + keys.count(None) < _FEWEST_FAMILIES:
        return [None] * len(keys)
    return [key if sizes[key] <= _LARGEST_SHARE * len(keys) else None for key in keys]


def _animal_folders(paths: Sequence[PurePosixPath], classes: set[str]) -> Keys:
    @cache
    def is_class(name: str) -> bool:
        # "females" is a class; "female 3" and "crab_b" are animals.
        return name in classes or all(class_from_name(word).role for word in re.split(r"[-_ ]+|(?=\d)", name))

    def animal(folders: Sequence[str]) -> tuple[str, ...] | None:
        return tuple(dropwhile(is_class, (name.casefold() for name in reversed(folders)))) or None

    keys: Keys = [None] * len(paths)
    for depth in range(1, max((len(path.parts) for path in paths), default=0)):
        keys = _telling([animal(path.parts[:-1][:depth]) for path in paths])
        if len(set(keys) - {None}) >= _MANY_FOLDERS and keys.count(None) == [len(path.parts) for path in paths].count(
            1
        ):
            break
    return keys


def _original_stem(path: PurePosixPath) -> str:
    return _COPY_MARK.sub("", path.stem.casefold())


def _clips(paths: Sequence[PurePosixPath]) -> tuple[Keys, Keys]:
    """The name before a final number, when it is particular: F1_007 and clip_0042 tell, IMG_2274 does not.

    Also runs of frames, which are the best that can be done with too few clips to keep each whole.
    """
    keys: list[Hashable | None] = []
    frames: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for index, path in enumerate(paths):
        match = _NUMBERED.fullmatch(_original_stem(path))
        prefix = match[1] if match else ""
        is_video = _VIDEO_WORD.search(prefix)
        keys.append((path.parent, prefix) if is_video or re.search(r"\d", _DATE.sub("", prefix)) else None)
        if match and is_video:
            frames[keys[-1]].append((int(match[2]), index))
    sizes = Counter(keys)
    runs: list[Hashable | None] = [None] * len(paths)
    for clip, numbered in frames.items():
        for place, (_, index) in enumerate(sorted(numbered)):
            runs[index] = clip, place * _STRETCHES // len(numbered)
    return _telling([key if sizes[key] > 1 else None for key in keys]), runs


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
        raise CrabsightError(
            tr("--group-by {pattern!r} is not a regular expression ({reason}).", pattern=pattern, reason=error)
        ) from None
    if not any(found):
        raise CrabsightError(
            tr("--group-by {pattern!r} matches no photo. Give auto, folder, photo or a pattern.", pattern=pattern)
        )
    return [match and (match.groups() or match[0]) for match in found]
