"""The file in which a split is recorded, and finding its photos again after they have moved."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.data.folder import read_text
from crabsight.data.formats.parsing import parse_json
from crabsight.data.formats.raw import MalformedError
from crabsight.data.labels import Split
from crabsight.data.layout import endings

SPLIT_FILE, FORMAT_VERSION = "crabsight-split.json", 1


def write_split_file(path: Path, splits: Mapping[str, str]) -> None:
    """`splits` gives the split of each photo by its name."""
    members = {split: [name for name in splits if splits[name] == split] for split in sorted(set(splits.values()))}
    write_file(path, json.dumps({"format_version": FORMAT_VERSION, "splits": members}, indent=1))


def read_split_file(path: Path) -> dict[str, Split]:
    splits = {name: name for name in get_args(Split)}
    try:
        stored = parse_json(read_text(path))
        refuse_newer(stored["format_version"], FORMAT_VERSION, path)
        return {str(name): splits[split] for split, names in stored["splits"].items() for name in names}
    except MalformedError, ValueError, KeyError, TypeError, AttributeError:
        raise CrabsightError(
            tr("{path}: not a readable split file. Make it again with `crabsight data split`.", path=path)
        ) from None


def lookup_splits[Place](stored: Mapping[str, Place], names: Sequence[str]) -> list[Place | None]:
    """The stored place of each photo.

    One that has moved, say into its animal's folder or a zip's top folder, is known by the longest ending that it
    shares with stored names that are gone, provided that those agree.
    """
    gone: dict[tuple[str, ...], set[Place]] = defaultdict(set)
    unknown = {ending for name in set(names) - stored.keys() for ending in endings(name)}
    for name in stored.keys() - set(names):
        # Only to the photos that fit it best, or a namesake in another folder would take its place too.
        if best := next((ending for ending in endings(name) if ending in unknown), None):
            gone[best].add(stored[name])

    def moved(name: str) -> Place | None:
        places = next((gone[ending] for ending in endings(name) if ending in gone), set())
        return next(iter(places)) if len(places) == 1 else None

    return [stored[name] if name in stored else moved(name) for name in names]
