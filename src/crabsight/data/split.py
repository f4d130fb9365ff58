"""Split a dataset, and record the split in a file that every command honours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.scope import job_scope
from crabsight.data.audit import load_checked
from crabsight.data.labels import Split
from crabsight.data.reader import Reading
from crabsight.data.split_file import SPLIT_FILE, read_split_file, write_split_file
from crabsight.data.stratify import assign_splits, warn_of_unknown_animals

_SPLITS = ("train", "valid", "test")


class SplitCounts(TypedDict):
    photos: int
    groups: int
    objects: Counter[str]


class SplitResult(TypedDict):
    splits: dict[str, SplitCounts]
    identity_unknown: int
    photos: dict[str, dict[str, str]]  # the "split" and "group" of each


@job_scope()
def split_data(
    data: PathLike,
    out: PathLike | None = None,
    *,
    ratios: Sequence[float] = (7, 1, 2),
    folds: int | None = None,
    reading: Reading | None = None,
) -> SplitResult:
    """Write a split file, by default into `data`, and return the counts and each photo's split and group.

    With `folds`, write that many files instead, each validating on another share of the photos outside the test
    split. Photos that the data's layout or an earlier call has placed stay where they are.
    """
    if len(ratios) != len(_SPLITS) or min(ratios) < 0 or not 0 < ratios[0] <= sum(ratios) < 1e9:
        raise CrabsightError("--ratios needs three numbers for train, valid and test, such as 7:1:2.")
    if folds is not None and not 2 <= folds <= 100:
        raise CrabsightError(f"--folds is {folds}. Give a number from 2 to 100.")
    if out is None and not Path(data).is_dir():
        raise CrabsightError(f"{data}: not a folder, so the split cannot be saved in it. Name a file with --out.")
    path, reading = Path(data, SPLIT_FILE) if out is None else Path(out), reading or Reading()
    checked = load_checked(data, replace(reading, split_file=path) if path.exists() else reading)
    photos, groups = checked.photos, checked.groups.names
    warn_of_unknown_animals(checked.groups.identified)

    if folds is None:
        fixed: list[str | None] = [photo.split for photo in photos]
        if not path.exists() and "valid" not in fixed:  # a user's "train" that has no validation set must yield one
            fixed = [None if place == "train" else place for place in fixed]
        # Photos that the user kept out of their test set stay out.
        has_test = "test" in fixed and not path.exists()
        shares = dict(zip(_SPLITS, (*ratios[:2], 0 if has_test else ratios[2]), strict=True))
        places = assign_splits(photos, groups, shares, fixed)
        files = {path: places}
        if kept := len(fixed) - fixed.count(None):
            afresh = "delete its split file, or move them out of their train, valid and test folders"
            log.info(f"{kept} photos keep the splits they had, whatever the options. To split them afresh, {afresh}.")
    else:
        paths = {f"fold {fold}": path.with_stem(f"{path.stem}-{fold}of{folds}") for fold in range(1, folds + 1)}
        earlier = {
            name: fold for fold, file in paths.items() for name, split in _recorded(file).items() if split == "valid"
        }
        fixed = ["test" if photo.split == "test" else earlier.get(photo.name) for photo in photos]
        places = assign_splits(photos, groups, dict.fromkeys(paths, 1), fixed, fewest_groups=1)
        if empty := set(paths) - set(places):
            raise CrabsightError(f"{data}: too few animals for {folds} folds. Try --folds {folds - len(empty)}.")
        files = {
            file: ["valid" if place == fold else "test" if place == "test" else "train" for place in places]
            for fold, file in paths.items()
        }
    for file, splits in files.items():
        # Photos that are away for now keep their places for when they return.
        stored = _recorded(file)
        write_split_file(file, {**stored, **{photo.name: split for photo, split in zip(photos, splits, strict=True)}})
        log.info(f"Wrote {file}")

    rows = list(zip(photos, groups, places, strict=True))
    return {
        "splits": {
            split: {
                "photos": places.count(split),
                "groups": len({group for _, group, place in rows if place == split}),
                "objects": Counter(
                    shape.label for photo, _, place in rows if place == split for shape in photo.objects
                ),
            }
            for split in sorted(set(places), key=lambda split: (split == "test", split))
        },
        "identity_unknown": checked.groups.identified.count(False),
        "photos": {photo.name: {"split": place, "group": group} for photo, group, place in rows},
    }


def _recorded(file: Path) -> dict[str, Split]:
    return read_split_file(file) if file.exists() else {}
