"""One reader for any folder or zip of labelled photos."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.i18n import at_place, tr
from crabsight.core.photos import UnreadablePhotoError, read_header
from crabsight.core.scope import scratch_folder
from crabsight.data.coordinates import place
from crabsight.data.folder import DatasetFolder
from crabsight.data.formats.labelme import UNCHECKED_FLAG
from crabsight.data.formats.raw import MalformedError, RawAnnotation
from crabsight.data.formats.registry import FORMAT_NAMES
from crabsight.data.label_files import LabelFileReader
from crabsight.data.labels import LabelledPhoto
from crabsight.data.layout import Layout
from crabsight.data.loose_points import PointAssigner
from crabsight.data.photo_index import PhotoIndex
from crabsight.data.problems import Problem
from crabsight.data.split_file import SPLIT_FILE, lookup_splits, read_split_file


@dataclass(frozen=True)
class Reading:
    """Hints that most datasets do not need."""

    images: PathLike | None = None  # a folder or zip with the photos, when they are not beside the labels
    encoding: str | None = None  # of the label files
    split_file: PathLike | None = None  # written by `crabsight data split --out`
    group_by: str = "auto"  # how to tell which photos show one animal: see `group_photos`


@dataclass
class Dataset:
    photos: list[LabelledPhoto] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    formats: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.photos)

    def __iter__(self) -> Iterator[LabelledPhoto]:
        return iter(self.photos)

    def __getitem__(self, index: int) -> LabelledPhoto:
        return self.photos[index]


def read_dataset(data: PathLike | Sequence[PathLike], reading: Reading | None = None) -> Dataset:
    """Read and merge folders or zips. Whatever cannot be used is listed in `problems`; no file is changed."""
    reading, dataset = reading or Reading(), Dataset()
    try:
        codecs.lookup(reading.encoding or "utf-8")
    except LookupError:
        raise CrabsightError(
            tr("There is no encoding {encoding!r}. Try utf-8 or gbk.", encoding=reading.encoding)
        ) from None
    index = PhotoIndex(DatasetFolder.open(Path(reading.images))) if reading.images else None
    sources = list(dict.fromkeys(as_paths(data)))
    for given, prefix in zip(sources, _prefixes(sources), strict=True):
        folder, start = DatasetFolder.open(given), len(dataset.photos)
        _FolderReader(folder, index or PhotoIndex(folder), reading, dataset).read()
        photos = dataset.photos[start:]
        for file in [] if reading.split_file else folder.files:
            if file.name == SPLIT_FILE:
                photos = _as_recorded(photos, file, file.parent.relative_to(folder.root), dataset.problems)
        dataset.photos[start:] = [replace(photo, name=prefix + photo.name) for photo in photos]
    if reading.split_file:
        dataset.photos = _as_recorded(dataset.photos, Path(reading.split_file), Path(), dataset.problems)
    return dataset


def _as_recorded(photos: list[LabelledPhoto], file: Path, within: Path, problems: list[Problem]) -> list[LabelledPhoto]:
    """Give the photos in the sub-folder `within` the splits that `file` records."""
    stored = read_split_file(file)
    names = {
        photo: Path(photo.name).relative_to(within).as_posix()
        for photo in photos
        if Path(photo.name).is_relative_to(within)
    }
    splits = dict(zip(names, lookup_splits(stored, list(names.values())), strict=True))
    known = sum(split is not None for split in splits.values())
    if stored and splits and not known:
        raise CrabsightError(
            tr("{file}: none of its photos are here. Restore their names, or delete it and split again.", file=file)
        )
    if known < min(len(stored), len(splits)):
        message = tr(
            "{count} of its photos are gone and {others} others are not in it. If they were renamed, test"
            " photos may now train: restore their names, or delete it and split again.",
            count=len(stored) - known,
            others=len(splits) - known,
        )
        problems.append(Problem("warning", "stale split", str(file), message))
    return [replace(photo, split=splits.get(photo) or photo.split) for photo in photos]


def _prefixes(sources: Sequence[Path]) -> list[str]:
    """What keeps the names of photos from different folders apart."""
    if len(sources) == 1:
        return [""]
    names = [source.resolve().name for source in sources]
    return [f"{name}/" if names.count(name) == 1 else f"{name} {place}/" for place, name in enumerate(names, 1)]


class _FolderReader:
    def __init__(self, folder: DatasetFolder, index: PhotoIndex, reading: Reading, dataset: Dataset) -> None:
        self._folder, self._index, self._dataset = folder, index, dataset
        self._label_files = LabelFileReader(folder, set(index.by_stem), reading.encoding, dataset.problems)
        self._layout = Layout(folder, reading.encoding)
        self._points = PointAssigner()
        self._scratch: Path | None = None

    def read(self) -> None:
        claims: dict[Path, list[tuple[tuple[bool, int, int], RawAnnotation]]] = defaultdict(list)
        mentioned = set()
        for format_name, raw in self._label_files:
            self._dataset.formats.add(format_name)
            rank, photos = self._index.candidates(raw, self._folder.root)
            mentioned.update(photos)
            if len(photos) == 1:
                claims[photos[0]].append(((raw.unchecked, FORMAT_NAMES.index(format_name), rank), raw))
            elif photos:
                first, second = map(self._index.folder.shown, photos[:2])
                message = tr("may be about {first} or {second}. Rename one of them.", first=first, second=second)
                self._error("ambiguous photo", raw.file, message)
            elif not raw.optional:
                self._add_without_photo(raw)
        for photo, annotations in sorted(claims.items()):
            best, *others = (raw for _, raw in sorted(annotations, key=lambda claim: claim[0]))
            for other in others:
                message = tr(
                    "not used, because {other} labels {name} too. Keep only one.",
                    other=self._folder.shown(best.file),
                    name=photo.name,
                )
                self._warn("second label file", other.file, message)
            self._add(photo, photo.relative_to(self._index.folder.root).as_posix(), best)
        self._points.assign()

        damaged = {path.stem.casefold() for path in self._label_files.malformed}
        if damaged - self._index.by_stem.keys():
            message = tr("is in no readable label file and is left out. Mend the malformed file first.")
        else:
            message = tr("has no label file and is left out. If it shows no animal, save an empty label file for it.")
        for photo in [] if self._folder.only else self._index.paths:
            if photo not in mentioned and photo.stem.casefold() not in damaged:
                self._warn("unlabelled photo", photo, message)

    def _add(self, photo: Path, name: str, raw: RawAnnotation) -> None:
        if raw.unchecked:
            outcome = tr("used as they are") if raw.shapes else tr("none, so the photo is left out")
            remedy = tr("Correct them in Labelme and untick the flag {flag!r}.", flag=UNCHECKED_FLAG)
            self._warn(
                "unchecked proposal",
                raw.file,
                tr("a model proposed these labels ({outcome}). {remedy}", outcome=outcome, remedy=remedy),
            )
            if not raw.shapes:
                return
        try:
            header = read_header(photo)
            objects, loose_points = place(raw, header, warn := partial(self._warn_about, raw))
        except UnreadablePhotoError as error:
            self._error("unreadable photo", photo, error.reason)
        except MalformedError as error:
            self._error(
                "wrong size",
                raw.file,
                tr("{name}: {reason}. Label this copy, or restore the original.", name=photo.name, reason=error),
            )
        else:
            if (raw.skipped or loose_points) and not objects:
                warn(
                    "unused shape", tr("no shape is usable, so the photo is left out. Draw its objects as rectangles.")
                )
                return
            self._points.add(loose_points, objects, warn)
            split = self._layout.split_of(name, raw)
            self._dataset.photos.append(
                LabelledPhoto(photo, objects=objects, split=split, name=name, unchecked=raw.unchecked, **vars(header))
            )

    def _add_without_photo(self, raw: RawAnnotation) -> None:
        if raw.embedded:
            self._scratch = self._scratch or scratch_folder()
            name = raw.file.relative_to(self._folder.root).with_suffix(".jpg")
            try:
                write_file(self._scratch / name, raw.embedded())
            except ValueError, TypeError:
                self._error("malformed", raw.file, tr("'imageData' is damaged. Put the photo beside this file."))
            else:
                self._add(self._scratch / name, name.as_posix(), raw)
            return
        wanted = raw.photo_name or f"{raw.file.stem}.*"
        self._error(
            "missing photo",
            raw.file,
            tr("its photo {wanted} is missing. Add it. Or give its folder as --images.", wanted=wanted),
        )

    def _warn_about(self, raw: RawAnnotation, kind: str, message: str) -> None:
        self._warn(kind, raw.file, at_place(raw.photo_name, message) if raw.shared else message)

    def _warn(self, kind: str, file: Path, message: str) -> None:
        self._dataset.problems.append(Problem("warning", kind, self._shown(file), message))

    def _error(self, kind: str, file: Path, message: str) -> None:
        self._dataset.problems.append(Problem("error", kind, self._shown(file), message))

    def _shown(self, file: Path) -> str:
        return self._folder.shown(file) if file.is_relative_to(self._folder.root) else self._index.folder.shown(file)
