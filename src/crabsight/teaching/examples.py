"""The crabs in the pictures to teach from, with their features. Those are cached, so that teaching again is quick."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import crabsight
from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import write_file
from crabsight.core.geometry import box_iou
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo
from crabsight.core.video import VIDEO_SUFFIXES, frames_at
from crabsight.labelling.key_frames import key_frames
from crabsight.runtime.crab_features import VIEWS, FeatureExtractor
from crabsight.runtime.detector import Detector
from crabsight.runtime.taught import undersides
from crabsight.teaching.sources import ExampleSource

_VIDEO_FRAMES = 5
_SAME_CRAB = 0.4  # IoU
_COLUMNS = (*VIEWS, "ground", "upright", "box", "frame")


@dataclass(frozen=True, eq=False)
class Example:
    name: str  # its picture's, and its number there
    label: str
    group: str
    picture: str
    views: tuple[Array, ...]
    ground: Array
    upright: Pixels


class ExampleReader:
    """`cache` is a folder that holds nothing else."""

    def __init__(self, cache: Path, on_progress: Callable[[float], None] = lambda _: None) -> None:
        self._cache, self._on_progress = cache, on_progress
        self.without_crabs: list[str] = []  # the pictures in which no underside was found
        self.copies: list[str] = []

    def read(self, sources: Sequence[ExampleSource]) -> list[Example]:
        examples, seen = list[Example](), dict[Path, ExampleSource]()
        for done, source in enumerate(sources):
            self._on_progress(done / len(sources))
            try:
                file = self._cache_file(source)
                if (first := seen.setdefault(file, source)) is not source:
                    self._note_copy(first, source)
                    continue
                examples += self._examples(source, self._crabs(source, file))
            except _UnreadableError as error:
                log.error(error)
        for stale in {*self._cache.glob("*.npz")} - seen.keys():
            stale.unlink(missing_ok=True)
        return examples

    @cached_property
    def _detector(self) -> Detector:
        return Detector("general")

    def _note_copy(self, first: ExampleSource, copy: ExampleSource) -> None:
        if first.label != copy.label:
            raise CrabsightError(
                tr("{path} and {other} are one picture, in two classes. Delete one.", path=first.path, other=copy.path)
            )
        self.copies.append(copy.name)

    def _cache_file(self, source: ExampleSource) -> Path:
        with source.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(f"{crabsight.__version__} {sorted({frame or 0 for frame, _, _ in source.boxes})}".encode())
        return self._cache / f"{digest.hexdigest()[:24]}.npz"

    def _crabs(self, source: ExampleSource, file: Path) -> dict[str, Array]:
        """A row of each of `_COLUMNS` for each underside."""
        with suppress(OSError, ValueError, BadZipFile, KeyError), np.load(file) as stored:
            return {name: stored[name] for name in _COLUMNS}
        try:
            rows = [row for frame, photo in self._pictures(source) for row in self._rows(frame, photo)]
        except CrabsightError as error:
            raise _UnreadableError(error) from None
        crabs = {name: np.array([row[at] for row in rows]) for at, name in enumerate(_COLUMNS)}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **crabs)
        write_file(file, buffer.getvalue())
        return crabs

    def _pictures(self, source: ExampleSource) -> Iterator[tuple[int, Photo]]:
        if source.path.suffix.lower() not in VIDEO_SUFFIXES:
            return iter([(-1, self._detector.read(source.path))])
        wanted = {frame for frame, _, _ in source.boxes if frame is not None}
        frames = frames_at(source.path, wanted) if wanted else key_frames(source.path, _VIDEO_FRAMES)
        return ((index, Photo.of(pixels)) for index, pixels in frames)

    def _rows(self, frame: int, photo: Photo) -> Iterator[tuple[object, ...]]:
        found, extract = self._detector(photo), FeatureExtractor(self._detector.info, self._detector.networks)
        # In reading order, so that a crab's number can be found in its photo.
        for row, tail in sorted(undersides(found).items(), key=lambda item: found.boxes[item[0]][1::-1].tolist()):
            if tail is not None:
                box = found.boxes[row]
                crab = extract.upright(
                    photo.pixels, box * np.tile(photo.reduction, 2), tail * np.tile(photo.reduction, 4)
                )
                vectors = *extract.views(crab), extract.ground(crab)
                yield *(vector.astype(np.float16) for vector in vectors), crab.crop(), box, frame

    def _examples(self, source: ExampleSource, crabs: dict[str, Array]) -> Iterator[Example]:
        if not len(crabs["box"]):
            self.without_crabs.append(source.name)
        for row, (box, frame) in enumerate(zip(crabs["box"], crabs["frame"].tolist(), strict=True)):
            labelled = (
                label
                for own_frame, own_box, label in source.boxes
                if (-1 if own_frame is None else own_frame) == frame
                and box_iou(box[None], np.array([own_box])) > _SAME_CRAB
            )
            name = f"{source.name}#{row + 1}"
            if label := source.label or next(labelled, None):
                views = tuple(crabs[view][row] for view in VIEWS)
                yield Example(
                    name, label, source.group, source.name, views, crabs["ground"][row], crabs["upright"][row]
                )


class _UnreadableError(CrabsightError):
    """One picture, without which the rest go on."""
