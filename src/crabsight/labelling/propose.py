"""Write a model's detections as Labelme files, for a person to correct."""

import filecmp
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from crabsight.core.classes import tail_names
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.i18n import tr
from crabsight.core.locks import locked_folder
from crabsight.core.photos import PHOTO_SUFFIXES, copy_photo, encode_jpeg, opens_everywhere, read_header
from crabsight.core.scope import hold, job_scope
from crabsight.core.video import frame_name, frames_folder
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import Reading, read_dataset
from crabsight.labelling.key_frames import key_frames
from crabsight.labelling.shapes import as_objects
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.small_crabs import too_small
from crabsight.runtime.sources import Source, list_sources

_LABEL_SUFFIXES = (".json", ".xml", ".txt")
_LEVELS_ABOVE = 3  # as from images/train/crab_1 to labels


class Proposal(TypedDict):
    photo: str
    objects: int
    doubt: float
    reason: str


@job_scope()
def label(
    sources: PathLike | Iterable[PathLike],
    model: Detector | PathLike | None = None,
    *,
    out: PathLike | None = None,
    frames: int = 30,
    relabel: bool = False,
    on_progress: Callable[[float, list[Proposal]], None] = lambda *_: None,
) -> list[Proposal]:
    """Propose labels for every photo that has none, and list those photos, the most informative first.

    Label files go beside the photos, or with copies of them under `out`. A video gives up to `frames` photos.
    With `relabel`, those copies are made even of photos that have labels.
    `on_progress` hears the share that is done and the proposals so far, and may raise to stop.
    """
    detector = Detector.of(model, "general")
    given, folder = as_paths(sources), None if out is None else Path(out)
    hold(locked_folder(folder))
    listed, errors = list_sources(given, skip=folder)
    for error in errors:
        log.error(error)
    if not listed:
        raise CrabsightError(tr("There is no photo or video to label."))
    homes = {root if root.is_dir() else root.parent for root in given if root.exists()}
    labelled = {path for home in homes for path in _labelled_photos(home, whole=home in given)}
    labelled |= {source.path for source in listed if _has_labels(source.path)}
    labelled = set() if relabel and folder else labelled
    results, kept = [], 0
    for done, source in enumerate(listed, 1):
        try:
            for path in _photos_to_label(source, folder, frames, labelled):
                if path is None:
                    kept += 1
                else:
                    results.append(_propose(path, detector))
        except CrabsightError as error:
            log.error(error)
        on_progress(done / len(listed), results)
    if kept:
        log.info(f"{kept} photos have labels already, and were left alone. --extend adds to copies of them.")
    return sorted(results, key=lambda result: -result["doubt"])


def _labelled_photos(folder: Path, *, whole: bool) -> set[Path]:
    """Photos in `folder` with labels in a labels/ or Annotations/ folder nearby or, if `whole`, anywhere within."""
    places = ([folder] if whole else []) + [
        child
        for above in folder.resolve().parents[:_LEVELS_ABOVE]
        for name in ("labels", "Annotations", "annotations")
        if (child := above / name).is_dir()
    ]
    return {photo.path for place in places for photo in read_dataset(place, Reading(images=folder)).photos}


def _photos_to_label(source: Source, out: Path | None, frames: int, labelled: set[Path]) -> Iterator[Path | None]:
    """Each photo in its place, or None for one that is labelled already."""
    home = source.path if out is None else out / source.name
    if source.is_video:
        for index, frame in key_frames(source.path, frames):
            path = frames_folder(home) / frame_name(home, index)
            if path.exists():  # without labels, it is from a run that was stopped
                yield None if _has_labels(path) else path
            else:
                write_file(path, encode_jpeg(frame, 95))
                yield path
    elif out is None and not _has_labels(home) and _has_twin(source.path):
        raise CrabsightError(
            tr("{path}: would share its label file with a photo of the same name. Rename it.", path=home)
        )
    elif source.path in labelled or _has_labels(home):
        yield None
    elif out is None or home.resolve() == source.path.resolve():
        if not opens_everywhere(home):
            raise CrabsightError(
                tr("{path}: Labelme cannot open such a photo. Give --out, for a copy that it can.", path=home)
            )
        yield home
    elif home.exists() and filecmp.cmp(source.path, home, shallow=False):
        yield home
    elif home.exists() or home.with_suffix(".jpg").exists():
        raise CrabsightError(
            tr("{path}: another photo has this name, and is never overwritten. Choose a new --out.", path=home)
        )
    else:
        yield copy_photo(source.path, home)


def _has_twin(photo: Path) -> bool:
    return any(photo.with_suffix(suffix).exists() for suffix in PHOTO_SUFFIXES - {photo.suffix.lower()})


def _has_labels(photo: Path) -> bool:
    return any(photo.with_suffix(suffix).exists() for lower in _LABEL_SUFFIXES for suffix in (lower, lower.upper()))


def _propose(path: Path, detector: Detector) -> Proposal:
    info, header = detector.info, read_header(path)
    found = detector(pixels := detector.read(path), info.threshold / 2)
    objects = as_objects(found[found.scores >= info.threshold])
    photo = LabelledPhoto(path, header.width, header.height, objects, unchecked=True)
    save_labelme(photo, path)
    doubt, reason = (1.0, tr("crabs probably too small")) if too_small(detector, pixels, found) else _doubt(found, info)
    return {"photo": path.as_posix(), "objects": len(objects), "doubt": round(doubt, 3), "reason": reason}


def _doubt(found: Detections, info: ModelInfo) -> tuple[float, str]:
    """How much the model would learn from this photo, from 0 to 1, and why."""
    kept = found[found.scores >= info.threshold]
    if not len(kept):
        return 0.9, tr("nothing found")
    if kept.uncertain.any():
        return 1.0, tr("unsure of the class")
    undersides, tails = [kind.name for kind in info.classes if kind.side == "underside"], tail_names(info.classes)
    owners = sorted(kept.parent[np.isin(kept.labels, tails)].tolist())
    if undersides and tails and owners != np.flatnonzero(np.isin(kept.labels, undersides)).tolist():
        return 0.95, tr("undersides and tails do not pair up")
    margins = abs(found.scores - info.threshold)
    nearest = margins.argmin()
    return max(0, 0.85 - 2 * float(margins[nearest])), tr(
        "{label} scores {score:.2f}", label=found.labels[nearest], score=found.scores[nearest]
    )
