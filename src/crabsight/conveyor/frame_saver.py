"""Frames for the next training round, saved off the line's own thread and within a quota."""

import json
import re
from collections import deque
from datetime import UTC, datetime
from pathlib import Path

from crabsight.conveyor.sources.interface import Frame
from crabsight.core.detections import Detections
from crabsight.core.errors import log
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.data.formats.labelme import UNCHECKED_FLAG, write_labelme
from crabsight.data.labels import LabelledPhoto
from crabsight.labelling.shapes import as_objects

_OWN_NAME = re.compile(r"\d{8}-\d{6}-\d{3}_(unsure|sample)_frame_\d+\.jpg")


class FrameSaver:
    """When the quota is full, the oldest frame goes, unless a person has worked on its labels."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._kept = deque(self._own_photos())
        self._quota = megabytes * 1e6
        self._room = self._quota - sum(map(_bytes_of, self._kept))
        self._warned = False

    def keep(self, frame: Frame, found: Detections, why: str) -> None:
        stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
        path, (height, width) = self._folder / f"{stamp}_{why}_frame_{frame.index}.jpg", frame.pixels.shape[:2]
        labelled = LabelledPhoto(path, width, height, as_objects(found), unchecked=True)
        photo, labels = encode_jpeg(frame.pixels), write_labelme(labelled, path.name)
        try:
            if self._make_room(len(photo) + len(labels)):
                write_file(path, photo)
                write_file(path.with_suffix(".json"), labels)
                self._kept.append(path)
                self._room -= _bytes_of(path)
            else:
                self._warn("its quota is full of corrected frames")
        except OSError as error:
            self._warn(error.strerror)

    def _make_room(self, needed: int) -> bool:
        while self._room < needed and self._kept:
            if _is_untouched(oldest := self._kept.popleft()):
                self._room += _bytes_of(oldest)
                oldest.unlink(missing_ok=True)
                oldest.with_suffix(".json").unlink(missing_ok=True)
        if self._room < needed:  # count again, because frames may have been moved away
            self._room = self._quota - sum(map(_bytes_of, self._own_photos()))
        return self._room >= needed

    def _own_photos(self) -> list[Path]:
        return sorted(path for path in self._folder.iterdir() if _OWN_NAME.fullmatch(path.name))

    def _warn(self, reason: str | None) -> None:
        if not self._warned:
            log.warning(f"{self._folder}: frames are not being kept ({reason}). Move some elsewhere.")
        self._warned = True


def _bytes_of(photo: Path) -> int:
    return sum(path.stat().st_size for path in (photo, photo.with_suffix(".json")) if path.exists())


def _is_untouched(photo: Path) -> bool:
    labels = photo.with_suffix(".json")
    try:
        saved_since = labels.stat().st_mtime > photo.stat().st_mtime + 2
        return not saved_since and json.loads(labels.read_bytes())["flags"][UNCHECKED_FLAG] is True
    except OSError, ValueError, KeyError, TypeError:
        return not labels.exists()
