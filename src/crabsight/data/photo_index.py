"""Which photo a label file is about."""

import os
import re
from collections import defaultdict
from collections.abc import Container
from functools import cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.data.folder import DatasetFolder
from crabsight.data.formats.raw import RawAnnotation


class PhotoIndex:
    """Photos by name. Recorded paths are only hints: users rename, move and zip their folders."""

    def __init__(self, folder: DatasetFolder) -> None:
        self.folder = folder
        self.paths = [path for path in folder.files if path.suffix.lower() in PHOTO_SUFFIXES]
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._folders_with: dict[str, set[Path]] = defaultdict(set)
        for path in self.paths:
            self.by_stem[path.stem.casefold()].append(path)
            self._by_place[_plain(path.parent), path.stem.casefold()].append(path)
            for name in self._folder_names(path):
                self._folders_with[name].add(path.parent)
        self._folders_with_all = cache(
            lambda names: set.intersection(*sorted((self._folders_with[name] for name in names), key=len))
        )

    def candidates(self, raw: RawAnnotation, label_root: Path) -> tuple[int, list[Path]]:
        """The equally likely photos for `raw`, after a rank that is 0 for the surest kind of match."""
        recorded = PureWindowsPath(raw.photo_name)
        # Some tools record no suffix, and a name may hold dots of its own.
        recorded_stem = (recorded.stem if recorded.suffix.lower() in PHOTO_SUFFIXES else recorded.name).casefold()
        own_stem = "" if raw.shared else raw.file.stem.casefold()
        recorded_folder = raw.file.parent.joinpath(*recorded.parts[:-1])
        own_stem, recorded_stem = known_stem(own_stem, self.by_stem), known_stem(recorded_stem, self.by_stem)
        hints = {part.casefold() for part in (*raw.file.relative_to(label_root).parts[:-1], *recorded.parts[:-1])}
        if raw.shared:  # instances_train2017.json is about the folder train2017
            hints |= set(raw.file.stem.casefold().split("_"))
        hints |= {raw.subset.casefold()}
        searches = (
            lambda: self._by_place.get((_plain(raw.file.parent), own_stem), []),
            lambda: self._by_place.get((_plain(recorded_folder), recorded_stem), []),
            lambda: self._elsewhere(own_stem, hints),
            lambda: self._elsewhere(recorded_stem, hints),
        )
        for rank, search in enumerate(searches[:2] if raw.embedded else searches):  # a namesake is only a guess
            if found := search():
                return rank, [path for path in found if path.suffix.lower() == recorded.suffix.lower()] or found
        return len(searches), []

    def _elsewhere(self, stem: str, hints: set[str]) -> list[Path]:
        """Photos called `stem` in the folders that best match `hints`, so that labels/A never takes images/B."""
        found = self.by_stem.get(stem, [])
        known = hints & self._folders_with.keys()
        if not known:
            return found
        if fitting := self._folders_with_all(frozenset(known)):
            if len(fitting) < len(found):  # whichever is shorter: a thousand folders may each hold a 1.jpg
                return [path for folder in sorted(fitting) for path in self._by_place.get((_plain(folder), stem), [])]
            return [path for path in found if path.parent in fitting]
        best = max((len(known & self._folder_names(path)) for path in found), default=0)
        return [path for path in found if len(known & self._folder_names(path)) == best]

    def _folder_names(self, photo: Path) -> set[str]:
        return {part.casefold() for part in photo.parts[len(self.folder.root.parts) : -1]}


def known_stem(stem: str, photo_stems: Container[str]) -> str:
    """Label Studio percent-encodes a name, and puts eight hex digits before that of an upload."""
    if stem in photo_stems:
        return stem
    forms = (plain := unquote(stem).casefold(), re.sub(r"^[0-9a-f]{8}(-|__)", "", plain))
    return next((form for form in forms if form in photo_stems), stem)


def _plain(folder: Path) -> str:
    return os.path.normpath(folder).casefold()
