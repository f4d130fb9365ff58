"""Stratified splits that never part a group."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError, log
from crabsight.core.i18n import tr
from crabsight.data.audit import Audit
from crabsight.data.labels import LabelledPhoto, class_names
from crabsight.data.split_file import lookup_splits

_VALIDATION_SHARE, _MOST_VALIDATION_PHOTOS = 0.15, 300
_CHOICES = 16  # groups weighed for each pick: enough to balance classes, too few to sort photos by kind


def assign_splits(
    photos: Sequence[LabelledPhoto],
    groups: Sequence[str],
    shares: Mapping[str, float],
    fixed: Sequence[str | None],
    fewest_groups: int = 2,
) -> list[str]:
    """A key of `shares` for each photo. The first key takes whatever the others leave.

    A photo whose place is `fixed` stays there, and draws the new photos of its group after it. Each other
    split gets every class and `fewest_groups` if it can, because one animal's score says little.
    """
    classes = class_names(photos)
    column = {name: index for index, name in enumerate(classes, 1)}
    order = sorted(set(groups), key=lambda name: (zlib.crc32(name.encode(errors="replace")), name))
    row = {name: index for index, name in enumerate(order)}
    counts = np.zeros((len(order), 1 + len(classes)))  # photos, then objects of each class
    home: list[str | None] = [None] * len(order)
    for photo, group, place in zip(photos, groups, fixed, strict=True):
        np.add.at(counts[row[group]], [0, *(column[shape.label] for shape in photo.objects)], 1)
        home[row[group]] = home[row[group]] or place

    rest, *others = shares
    fewest = max(1, min(fewest_groups, len(order) // len(shares)))  # leave some to train on
    total = np.maximum(counts[[place is None or place in shares for place in home]].sum(axis=0), 1)
    for split in reversed(others):
        held = [index for index, place in enumerate(home) if place == split]
        free = [index for index, place in enumerate(home) if place is None]
        spare = counts[[place in (None, rest) for place in home]].sum(axis=0)
        share = shares[split] / sum(shares.values())
        for index in _take(counts, total, held, free, spare, share, fewest) if share else ():
            home[index] = split
    return [place or home[row[group]] or rest for group, place in zip(groups, fixed, strict=True)]


def _take(
    counts: Array, total: Array, held: list[int], free: list[int], spare: Array, share: float, fewest: int
) -> list[int]:
    """Groups from `free` that bring `held` nearest to `share` of every class, but never the last of `spare`."""
    have, taken = counts[held].sum(axis=0), list[int]()

    def distance(amounts: Array, size: int) -> Array:
        # The first picks aim low, to leave room for those that must follow.
        return ((amounts / total - share * min(1, size / fewest)) ** 2).sum(axis=-1)

    def pick(wanted: int, *, only_if_nearer: bool = False) -> bool:
        fitting = (index for index in free if counts[index, wanted] and ((counts[index] < spare) | (spare == 0)).all())
        choices = list(islice(fitting, _CHOICES))
        if not choices:
            return False
        gains = distance(have, fewest) - distance(have + counts[choices], len(held) + len(taken) + 1)
        if only_if_nearer:
            if gains.max() <= 0:
                return False
            gains /= np.linalg.norm(counts[choices] / total, axis=1)  # or crowded photos would always win
        taken.append(choices[gains.argmax()])
        free.remove(taken[-1])
        have[:] += counts[taken[-1]]
        spare[:] -= counts[taken[-1]]
        return True

    for wanted in np.argsort(total).tolist():
        if not have[wanted]:
            pick(wanted)
    while pick(0, only_if_nearer=len(held) + len(taken) >= fewest):
        pass
    return taken


def set_validation_aside(checked: Audit, earlier: Mapping[str, str]) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """Training and validation photos. A test split is left alone, and a validation split of the user's is kept.

    `earlier` gives, by photo name, the split of the run that this one starts from, whose training photos would
    make a flattering validation set.
    """
    grouped = list(zip(checked.photos, checked.groups.names, strict=True))
    tested = {group for photo, group in grouped if photo.split == "test"}
    # A new photo of a test animal belongs to the test too.
    kept = [
        index
        for index, (photo, group) in enumerate(grouped)
        if photo.split != "test" and (photo.split or group not in tested)
    ]
    photos, groups = [checked.photos[index] for index in kept], [checked.groups.names[index] for index in kept]
    if not any(photo.objects for photo in photos):
        raise CrabsightError(tr("Every labelled photo is in the test split. Add photos to train on."))
    if any(photo.split == "valid" for photo in photos):
        # An unplaced photo follows its group, and otherwise trains.
        places = assign_splits(photos, groups, {"train": 1, "valid": 0}, [photo.split for photo in photos])
    else:
        share = min(_VALIDATION_SHARE, _MOST_VALIDATION_PHOTOS / len(photos))
        fixed = lookup_splits(earlier, [photo.name for photo in photos])
        places = assign_splits(
            photos, groups, {"train": 1 - share, "valid": share}, fixed if "valid" in fixed else [None] * len(fixed)
        )
        warn_of_unknown_animals([checked.groups.identified[index] for index in kept])
    training, validation = (
        [replace(photo, split=split) for photo, place in zip(photos, places, strict=True) if place == split]
        for split in ("train", "valid")
    )
    trained, validated = ({shape.label for photo in part for shape in photo.objects} for part in (training, validation))
    if not validated:
        raise CrabsightError(
            tr("Too few animals to set any aside for validation. Add photos of others. Or choose with --group-by.")
        )
    if untrained := validated - trained:
        raise CrabsightError(
            tr(
                "The class {untrained!r} is only in the validation split. Add training photos of it.",
                untrained=min(untrained),
            )
        )
    if unvalidated := trained - validated:
        log.warning(f"No validation photo shows {', '.join(sorted(unvalidated))}. Label it on more animals.")
    return training, validation


def warn_of_unknown_animals(identified: Sequence[bool]) -> None:
    if unknown := identified.count(False):
        log.warning(
            f"Animal identity is unknown for {unknown} of {len(identified)} photos, so one animal may be on both "
            "sides of the split. If animals were photographed more than once, give each its own folder."
        )
