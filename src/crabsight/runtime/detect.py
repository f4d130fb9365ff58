"""Detection over photos, folders and videos."""

import json
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from crabsight.core.detections import DetectionRecord, Detections
from crabsight.core.drawing import annotate
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.locks import locked_folder
from crabsight.core.parallel import prefetch_map
from crabsight.core.photos import Photo, encode_jpeg, read_photo
from crabsight.core.video import Video, writing_video
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import SHIPPED_MODELS
from crabsight.runtime.small_crabs import SizeCheck
from crabsight.runtime.sources import DETECTED, Source, list_sources, map_photos

_PICTURE_SIDE = 1600  # an annotated picture is for looking at, so a huge photo is shown reduced
_MANY_PHOTOS = 32  # from which `Detector.concurrent` repays its making


class PhotoRecord(TypedDict):
    source: str
    frame: NotRequired[int]
    width: int
    height: int
    detections: list[DetectionRecord]


def detect(
    sources: PathLike | Iterable[PathLike],
    model: Detector | PathLike | None = None,
    *,
    out: PathLike | None = None,
    min_score: float | None = None,
    on_error: Callable[[CrabsightError], None] = log.error,
) -> Iterator[PhotoRecord]:
    """A record for each photo and video frame, one at a time.

    Without `out`, each is made as it is asked for. With it, all annotated copies are written there before this returns.
    An input that cannot be read goes to `on_error`, which logs it by default, and the rest are done.
    """
    records = stream_records(
        as_paths(sources), Detector.of(model), None if out is None else Path(out), min_score, on_error
    )
    return records if out is None else _spooled(records)


def _spooled(records: Iterator[PhotoRecord]) -> Iterator[PhotoRecord]:
    """Run to the end now. The records wait on disk, because a long video has very many."""
    file = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
    file.writelines(json.dumps(record) + "\n" for record in records)
    file.seek(0)
    weakref.finalize(replay := (json.loads(line) for line in file), file.close)
    return replay


def stream_records(
    sources: Sequence[Path],
    detector: Detector,
    folder: Path | None,
    min_score: float | None,
    on_error: Callable[[CrabsightError], None] = log.error,
) -> Iterator[PhotoRecord]:
    listed, errors = list_sources(sources, skip=folder)
    for error in errors:
        on_error(error)
    if len(listed) >= _MANY_PHOTOS or any(source.is_video for source in listed):
        detector = detector.concurrent()

    def detect_in_photo(source: Source) -> tuple[Photo, Detections]:
        found = detector(photo := detector.read(source.path), min_score)
        if folder:
            picture = annotate(read_photo(source.path, _PICTURE_SIDE).shrunk(_PICTURE_SIDE), found)
            write_file(folder / source.name.with_suffix(f"{DETECTED}.jpg"), encode_jpeg(picture))
        return photo, found

    sizes = SizeCheck(detector)
    with locked_folder(folder), closing(map_photos(detect_in_photo, listed, detector.workers)) as results:
        for source, result in results:
            if isinstance(result, CrabsightError):
                on_error(result)
            elif result is None:
                try:
                    yield from _detect_in_video(source, detector, folder, min_score)
                except CrabsightError as error:
                    on_error(error)
            else:
                if sizes.add(*result):
                    _warn_of_small_crabs(source, detector)
                yield record_of(source.path.as_posix(), *result)


def _detect_in_video(
    source: Source, detector: Detector, folder: Path | None, min_score: float | None
) -> Iterator[PhotoRecord]:
    video, sizes = Video(source.path), SizeCheck(detector)
    target = folder and folder / source.name.with_suffix(f"{DETECTED}.mp4")
    with writing_video(target, video.fps) if target else nullcontext() as append:
        results = prefetch_map(
            lambda photo: (photo, detector(photo, min_score)), map(Photo.of, video), detector.workers
        )
        for index, (photo, found) in enumerate(results):
            if sizes.add(photo, found):
                _warn_of_small_crabs(source, detector)
            if append:
                append(annotate(photo, found))
            yield record_of(source.path.as_posix(), photo, found, frame=index)


def _warn_of_small_crabs(source: Source, detector: Detector) -> None:
    other = ", or use --model general" if detector.path == SHIPPED_MODELS["bundled"] else ""
    log.warning(f"{source.path}: crabs are probably too small to read, so some may be missed. Move closer{other}.")


def record_of(source: str, photo: Photo, found: Detections, **where: int) -> PhotoRecord:
    size = {"width": photo.width, "height": photo.height}
    return cast(PhotoRecord, {"source": source, **where, **size, "detections": found.as_records()})
