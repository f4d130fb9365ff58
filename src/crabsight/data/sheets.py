"""Recognise each label file in a folder, and parse it."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from crabsight.data.folder import Folder, read_text
from crabsight.data.formats.coco import read_coco
from crabsight.data.formats.cvat import read_cvat
from crabsight.data.formats.labelme import read_labelme
from crabsight.data.formats.sheet import MalformedError, Sheet
from crabsight.data.formats.voc import read_voc
from crabsight.data.formats.yolo import ClassList, is_class_list, looks_like_rows, read_class_list, read_yolo
from crabsight.data.layout import is_layout_folder
from crabsight.data.problems import Problem

FORMATS = ("Labelme", "CVAT", "COCO", "VOC", "YOLO")  # richest first: that one counts where a photo has several


class SheetReader:
    def __init__(self, folder: Folder, photo_stems: set[str], encoding: str | None, problems: list[Problem]) -> None:
        self._folder, self._photo_stems, self._encoding, self._problems = folder, photo_stems, encoding, problems
        self._class_list_in = cache(self._read_class_lists)
        self._class_list_for = cache(self._find_class_list)
        self.malformed: list[Path] = []

    def __iter__(self) -> Iterator[tuple[str, Sheet]]:
        """Each sheet with the name of its format. Malformed files become problems."""
        for path in [self._folder.only] if self._folder.only else self._folder.files:
            try:
                format_name, sheets = self._parse(path)
            except MalformedError as error:
                self._refuse(path, error)
                continue
            yield from ((format_name, sheet) for sheet in sheets)

    def _refuse(self, path: Path, error: MalformedError) -> None:
        self.malformed.append(path)
        message = f"{error}. Correct it, or save it again from the labelling tool."
        self._problems.append(Problem("error", "malformed", self._folder.shown(path), message))

    def _parse(self, path: Path) -> tuple[str, list[Sheet]]:
        suffix = path.suffix.lower()
        if suffix not in {".json", ".xml", ".txt"} or is_class_list(path):
            return "", []
        expected = path.stem.casefold() in self._photo_stems or path == self._folder.only
        if suffix == ".txt":
            try:
                text = read_text(path, self._encoding)
            except MalformedError:
                if expected:
                    raise
                return "", []  # somebody's notes
            if expected or looks_like_rows(text):
                return "YOLO", read_yolo(path, text, self._class_list_for(path.parent))
            return "", []
        if suffix == ".json":
            document = self._json(path)
            if isinstance(document, dict) and "shapes" in document:
                return "Labelme", read_labelme(path, document, lambda: self._json(path))
            if isinstance(document, dict) and document.keys() & {"annotations", "images"} and "categories" in document:
                return "COCO", read_coco(path, document)
        else:
            try:
                root = ElementTree.fromstring(read_text(path, self._encoding).lstrip())
            except ParseError as error:
                raise MalformedError(f"line {error.position[0]}: not valid XML") from None
            except DefusedXmlException:
                raise MalformedError("it declares XML entities, which are never expanded") from None
            if root.tag == "annotation":
                return "VOC", read_voc(path, root)
            if root.tag == "annotations":
                return "CVAT", read_cvat(path, root)
        if expected:
            raise MalformedError(f"it is in none of the formats {', '.join(FORMATS)}")
        return "", []

    def _json(self, path: Path) -> Any:
        try:
            return json.loads(read_text(path, self._encoding))
        except json.JSONDecodeError as error:
            raise MalformedError(f"line {error.lineno}, column {error.colno}: not valid JSON") from None
        except (RecursionError, ValueError):
            raise MalformedError("its values are too long or too deeply nested") from None

    def _find_class_list(self, directory: Path) -> ClassList | None:
        """The nearest one, in `directory` or above it."""
        start = directory.absolute()
        places = [start, *start.parents[: len(directory.relative_to(self._folder.root).parts)]]
        while is_layout_folder(places[-1].name):  # the data.yaml of test/labels lies above the folder given
            places.append(places[-1].parent)
        for place in places:
            if found := self._class_list_in(place):
                return found
        message = "no class list, so classes are named by their numbers. Add a classes.txt with one name a line."
        self._problems.append(Problem("warning", "no class list", self._folder.shown(directory), message))
        return None

    def _read_class_lists(self, directory: Path) -> ClassList | None:
        found = []
        for path in sorted(directory.glob("[!.]*")):
            if is_class_list(path) and path.is_file():
                try:
                    found.append(read_class_list(path, read_text(path, self._encoding)))
                except MalformedError as error:
                    raise MalformedError(f"its class list {path.name} cannot be read: {error}") from None
        lists = sorted(filter(None, found), key=lambda one: not one.point_names)
        for other in lists[1:]:
            if other.names != lists[0].names:
                raise MalformedError(f"the class lists {lists[0].file.name} and {other.file.name} disagree")
        return lists[0] if lists else None
