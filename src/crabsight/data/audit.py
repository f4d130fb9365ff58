"""The checks that a dataset goes through before anything uses it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import chain, combinations

from crabsight.core.arrays import Array
from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, as_paths
from crabsight.core.i18n import tr
from crabsight.core.parallel import prefetch_map
from crabsight.core.photos import UnreadablePhotoError, read_photo
from crabsight.data.copies import THUMBNAIL_SIDE, find_copies, thumbnail
from crabsight.data.formats.registry import FORMAT_NAMES
from crabsight.data.groups import Groups, connected_components, group_photos
from crabsight.data.labels import LabelledPhoto, class_names, keep_classes
from crabsight.data.problems import Problem, log_problems
from crabsight.data.reader import Reading, read_dataset

MAX_CLASSES = 1000
_RARE_BELOW = 10  # objects


@dataclass(frozen=True)
class Audit:
    """A dataset's usable photos, their groups, and everything that is wrong with it."""

    photos: list[LabelledPhoto]
    groups: Groups
    problems: list[Problem]
    formats: set[str]

    def only(self, classes: Sequence[str]) -> Audit:
        """With every other class left out, unless `classes` is empty."""
        present = class_names(self.photos)
        if unknown := set(classes) - set(present):
            raise CrabsightError(
                tr(
                    "No class is named {unknown!r}. The labels have: {names}.",
                    unknown=min(unknown),
                    names=", ".join(present),
                )
            )
        return replace(self, photos=keep_classes(self.photos, classes or present))


def audit(data: PathLike | Sequence[PathLike], reading: Reading | None = None) -> Audit:
    reading = reading or Reading()
    dataset, where = read_dataset(data, reading), ", ".join(map(str, as_paths(data)))
    photos, thumbnails, problems = [], [], list(dataset.problems)
    for photo, result in zip(dataset.photos, prefetch_map(_thumbnail, dataset.photos), strict=True):
        if isinstance(result, Problem):
            problems.append(result)
        else:
            photos.append(photo)
            thumbnails.append(result)
    copies = find_copies(thumbnails)
    groups = group_photos(photos, copies, reading.group_by)
    problems += [*_class_problems(photos, where), *_duplicates(photos, copies), *_leaks(photos, groups)]
    return Audit(photos, groups, problems, dataset.formats)


def load_checked(data: PathLike | Sequence[PathLike], reading: Reading | None = None) -> Audit:
    """Audit a dataset, log its problems, and refuse it if nothing in it can be used."""
    checked = audit(data, reading)
    log_problems(checked.problems)
    if not any(photo.objects for photo in checked.photos):
        where = ", ".join(map(str, as_paths(data)))
        raise CrabsightError(
            tr(
                "{where}: no usable labelled photos. Give photos with labels in {names}.",
                where=where,
                names=", ".join(FORMAT_NAMES),
            )
        )
    return checked


def _thumbnail(photo: LabelledPhoto) -> Array | Problem:
    """Decoding is also the only way to find a truncated photo."""
    try:
        return thumbnail(read_photo(photo.path, THUMBNAIL_SIDE))
    except UnreadablePhotoError as error:
        return Problem("error", "unreadable photo", photo.name, error.reason)


def _class_problems(photos: Sequence[LabelledPhoto], where: str) -> Iterator[Problem]:
    counts = Counter(shape.label for photo in photos for shape in photo.objects)
    if len(counts) > MAX_CLASSES:
        raise CrabsightError(
            tr(
                "{where}: {count} classes, over the limit of {limit}. Merge their names.",
                where=where,
                count=len(counts),
                limit=MAX_CLASSES,
            )
        )
    example = {shape.label: photo.name for photo in reversed(photos) for shape in photo.objects}
    for name, count in counts.items():
        if count < _RARE_BELOW:
            message = tr(
                "the class {name!r} has few objects ({count}). Label more, or correct it if it is a slip.",
                name=name,
                count=count,
            )
            yield Problem("warning", "rare class", example[name], message)
        if other := _gbk_reading(name):
            message = tr(
                "the class {name!r} reads {other!r} in GBK. If that is right, add --encoding gbk.",
                name=name,
                other=other,
            )
            yield Problem("warning", "garbled class", example[name], message)
    for common, rarer in combinations([name for name, _ in counts.most_common()], 2):
        if _look_alike(common, rarer):
            message = tr(
                "the class {rarer!r} is much like {common!r}. If they are one class, rename one.",
                rarer=rarer,
                common=common,
            )
            yield Problem("warning", "similar classes", example[rarer], message)


def _gbk_reading(name: str) -> str | None:
    """A short GBK name can be valid UTF-8 too, and then comes out as stray Greek, Cyrillic or accented letters."""
    if any("\x80" <= letter < "\u0800" for letter in name) and not re.search(r"[A-Za-z][\xc0-\xff]", name):
        with suppress(UnicodeError):
            return name.encode().decode("gb2312")
    return None


def _look_alike(first: str, second: str) -> bool:
    plain = [re.sub(r"[\W_]", "", name.casefold()) for name in (first, second)]
    known, other = class_from_name(first), class_from_name(second)
    if plain[0] == plain[1]:
        return True
    if known.role and other.role:  # male and female differ by two letters, and on purpose
        return known.meaning == other.meaning and (
            known.sex is not None or plain[0].rstrip("s") == plain[1].rstrip("s")
        )
    if any(letter.isdigit() for letter in chain(*plain)):
        return False
    matcher = SequenceMatcher(None, plain[0], plain[1])
    return matcher.quick_ratio() == 1 or (matcher.quick_ratio() >= 0.8 and matcher.ratio() >= 0.8)


def _duplicates(photos: Sequence[LabelledPhoto], copies: Sequence[tuple[int, int]]) -> Iterator[Problem]:
    for index, root in enumerate(connected_components(len(photos), copies)):
        if index != root:
            message = tr(
                "is a copy or near copy of {name}. It adds little, and is kept in the same split.",
                name=photos[root].name,
            )
            yield Problem("warning", "duplicate photo", photos[index].name, message)


def _leaks(photos: Sequence[LabelledPhoto], groups: Groups) -> Iterator[Problem]:
    members: dict[str, dict[str, LabelledPhoto]] = defaultdict(dict)
    for photo, group in zip(photos, groups.names, strict=True):
        if photo.split:
            members[group].setdefault(photo.split, photo)
    for by_split in members.values():
        if len(by_split) > 1:
            first, second, *_ = by_split.values()
            message = tr(
                "is in {split}, but {name} of the same animal, clip or photo is in {other_split}. That inflates "
                "scores: move one of them.",
                split=first.split,
                name=second.name,
                other_split=second.split,
            )
            yield Problem("warning", "leak", first.name, message)
