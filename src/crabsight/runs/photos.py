"""The photos of a run, and finding them again from its folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, as_paths
from crabsight.core.i18n import tr
from crabsight.data.audit import load_checked
from crabsight.data.labels import LabelledPhoto, Split, keep_classes
from crabsight.data.reader import Reading
from crabsight.data.split_file import lookup_splits
from crabsight.runs.folder import RunFolder
from crabsight.runtime.model_info import ModelInfo

_SPLITS: tuple[Split, ...] = ("train", "valid")


@dataclass(frozen=True)
class RunPhotos:
    training: Sequence[LabelledPhoto]
    validation: Sequence[LabelledPhoto]
    data: Sequence[Path]
    reading: Reading

    @classmethod
    def of_run(
        cls, run: RunFolder, info: ModelInfo, data: PathLike | Sequence[PathLike] | None, images: PathLike | None
    ) -> RunPhotos:
        """Split as that run split them. `data` and `images` find photos that have moved."""
        stored = run.read()
        reading = Reading(images or (None if data else stored["images"]), stored["encoding"])
        paths = as_paths(data or stored["data"])
        photos = keep_classes(load_checked(paths, reading).photos, {object_class.name for object_class in info.classes})
        photos = [photo for photo in photos if photo.split != "test"]
        places = list(zip(photos, lookup_splits(stored["split"], [photo.name for photo in photos]), strict=True))
        training, validation = (
            [replace(photo, split=split) for photo, at in places if at == split] for split in _SPLITS
        )
        if not training or not any(photo.objects for photo in validation):
            raise CrabsightError(
                tr(
                    "{path}: its photos are not in that data. Give the folder it was trained on as --data.",
                    path=run.path,
                )
            )
        return cls(training, validation, paths, reading)

    def description(self) -> dict[str, Any]:
        """Their part of run.json."""
        photos, digest = [*self.training, *self.validation], hashlib.sha256()
        for photo in photos:
            digest.update(json.dumps([photo.name, photo.split, photo.truth.as_records()]).encode())
        return {
            "data": [str(path.resolve()) for path in self.data],
            "images": self.reading.images and str(Path(self.reading.images).resolve()),
            "encoding": self.reading.encoding,
            "labels": digest.hexdigest(),
            "split": {photo.name: photo.split for photo in photos},
        }
