"""Recognise each label file in a folder, and parse it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from crabsight.core.i18n import tr
from crabsight.core.photos import PHOTO_SUFFIXES, UNREAD_PHOTO_SUFFIXES
from crabsight.core.video import VIDEO_SUFFIXES, frames_folder
from crabsight.data.folder import DatasetFolder, read_text
from crabsight.data.formats.parsing import parse_json, parse_xml
from crabsight.data.formats.raw import ClassList, LabelFile, MalformedError, RawAnnotation
from crabsight.data.formats.registry import FORMAT_NAMES, FORMATS
from crabsight.data.formats.yolo import is_class_list, read_class_list
from crabsight.data.layout import is_layout_folder, is_split_list
from crabsight.data.photo_index import known_stem
from crabsight.data.problems import Problem

_PARSERS: dict[str, Callable[[str], Any]] = {".json": parse_json, ".xml": parse_xml, ".txt": str}
_EXPORT = tr("If it holds labels, export them from their tool as COCO JSON.")
_UNREAD = {
    **dict.fromkeys((".csv", ".tsv", ".jsonl", ".ndjson", ".manifest", ".geojson", ".mat", ".parquet"), _EXPORT),
    **dict.fromkeys((".tfrecord", ".record"), tr("For TensorFlow's records, export COCO JSON from Roboflow or CVAT.")),
    **dict.fromkeys((".zip", ".rar", ".7z", ".tar", ".gz"), tr("If it holds more data, unpack it.")),
    **dict.fromkeys(VIDEO_SUFFIXES, tr("Export its frames with the labels, or take some with `crabsight label`.")),
    **dict.fromkeys(UNREAD_PHOTO_SUFFIXES, tr("Save it as JPEG or PNG.")),
}
_OUR_KEYS = {"format_version", "problems"}  # of the JSON files that crabsight writes


class LabelFileReader:
    def __init__(
        self, folder: DatasetFolder, photo_stems: set[str], encoding: str | None, problems: list[Problem]
    ) -> None:
        self._folder, self._photo_stems, self._encoding, self._problems = folder, photo_stems, encoding, problems
        self._class_list_in = cache(self._read_class_lists)
        self._class_list_for = cache(self._find_class_list)
        self.malformed: list[Path] = []

    def __iter__(self) -> Iterator[tuple[str, RawAnnotation]]:
        """Each annotation with the name of its format. Malformed files become problems."""
        for path in [self._folder.only] if self._folder.only else self._folder.files:
            try:
                format_name, annotations = self._parse(path)
            except MalformedError as error:
                self._refuse(path, error)
                continue
            yield from ((format_name, raw) for raw in annotations)

    def _refuse(self, path: Path, error: MalformedError) -> None:
        self.malformed.append(path)
        message = tr("{reason}. Correct it, or save it again from the labelling tool.", reason=error)
        self._problems.append(Problem("error", "malformed", self._folder.shown(path), message))

    def _parse(self, path: Path) -> tuple[str, list[RawAnnotation]]:
        suffix = path.suffix.lower()
        if suffix in _UNREAD and not frames_folder(path).is_dir():
            self._name_unread(path, _UNREAD[suffix])
        if suffix not in _PARSERS or is_class_list(path):
            return "", []
        expected = known_stem(path.stem.casefold(), self._photo_stems) in self._photo_stems or path == self._folder.only

        def parse() -> Any:
            return _PARSERS[suffix](read_text(path, self._encoding))

        try:
            file = LabelFile(path, parse(), parse, partial(self._class_list_for, path.parent), expected)
        except MalformedError:
            if suffix == ".txt" and not expected:
                return "", []  # somebody's notes
            raise
        for kind in FORMATS:
            if kind.suffix == suffix and kind.recognises(file):
                return kind.name, kind.read(file)
        if expected:
            raise MalformedError(tr("it is in none of the formats {names}", names=", ".join(FORMAT_NAMES)))
        if _may_hold_labels(file):
            self._name_unread(path, _EXPORT)
        return "", []

    def _name_unread(self, path: Path, remedy: str) -> None:
        self._problems.append(
            Problem("warning", "unread file", self._folder.shown(path), tr("is not read. {remedy}", remedy=remedy))
        )

    def _find_class_list(self, directory: Path) -> ClassList | None:
        """The nearest one, in `directory` or above it."""
        start = directory.absolute()
        places = [start, *start.parents[: len(directory.relative_to(self._folder.root).parts)]]
        while is_layout_folder(places[-1].name):  # the data.yaml of test/labels lies above the folder given
            places.append(places[-1].parent)
        for place in places:
            if found := self._class_list_in(place):
                return found
        message = tr("no class list, so classes are named by their numbers. Add a classes.txt with one name a line.")
        self._problems.append(Problem("warning", "no class list", self._folder.shown(directory), message))
        return None

    def _read_class_lists(self, directory: Path) -> ClassList | None:
        found = []
        for path in sorted(directory.glob("[!.]*")):
            if is_class_list(path) and path.is_file():
                try:
                    found.append(read_class_list(path, read_text(path, self._encoding)))
                except MalformedError as error:
                    raise MalformedError(
                        tr("its class list {name} cannot be read: {reason}", name=path.name, reason=error)
                    ) from None
        lists = sorted(filter(None, found), key=lambda class_list: not class_list.point_names)
        for other in lists[1:]:
            if other.names != lists[0].names:
                raise MalformedError(
                    tr("the class lists {name} and {other} disagree", name=lists[0].file.name, other=other.file.name)
                )
        return lists[0] if lists else None


def _may_hold_labels(file: LabelFile) -> bool:
    if file.path.suffix.lower() == ".txt":
        words = file.document[:4096].lower().replace(",", " ").split()
        return not is_split_list(file.path) and any(word.endswith((*PHOTO_SUFFIXES,)) for word in words)
    return not (isinstance(file.document, dict) and file.document.keys() & _OUR_KEYS)
