"""Detection over photos, folders and videos."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.drawing import annotate
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.parallel import prefetched
from crabsight.core.photos import Photo, encode_jpeg, read_photo
from crabsight.core.video import Video, writing_video
from crabsight.runtime.detector import Detector
from crabsight.runtime.sources import Source, decoded, list_sources

_PICTURE_SIDE = 1600  # an annotated picture is for looking at, so a huge photo is shown reduced
_ANNOTATED = ".detected"  # in every output's name, so that none can replace a user's photo

Record = dict[str, Any]


def detect(
    sources: PathLike | Iterable[PathLike],
    model: Detector | PathLike | None = None,
    *,
    out: PathLike | None = None,
    min_score: float | None = None,
    on_error: Callable[[CrabsightError], None] = log.error,
) -> Iterator[Record]:
    """Yield a record for each photo and video frame, and write annotated copies under `out`.

    An input that cannot be read goes to `on_error`, which logs it by default, and the rest are done.
    """
    detector = Detector.of(model)
    folder = None if out is None else Path(out)
    listed, errors = list_sources(as_paths(sources), skip=folder)
    for error in errors:
        on_error(error)

    listed = [source for source in listed if not (folder and source.path.stem.endswith(_ANNOTATED))]
    for source, photo in decoded(listed, detector.read):
        if isinstance(photo, CrabsightError):
            on_error(photo)
        elif photo is None:
            try:
                yield from _detect_in_video(source, detector, folder, min_score, on_error)
            except CrabsightError as error:
                on_error(error)
        else:
            found = detector(photo, min_score)
            if folder:
                picture = _picture(read_photo(source.path, _PICTURE_SIDE).shrunk(_PICTURE_SIDE), found, detector)
                write_file(folder / source.name.with_suffix(f"{_ANNOTATED}.jpg"), encode_jpeg(picture))
            yield record_of(source.path.as_posix(), photo, found)


def _detect_in_video(
    source: Source,
    detector: Detector,
    folder: Path | None,
    min_score: float | None,
    on_error: Callable[[CrabsightError], None],
) -> Iterator[Record]:
    video = Video(source.path)
    target = folder and folder / source.name.with_suffix(f"{_ANNOTATED}.mp4")
    with writing_video(target, video.fps) if target else nullcontext() as append:
        index = -1
        try:
            for index, photo in enumerate(map(Photo.of, prefetched(iter(video)))):
                found = detector(photo, min_score)
                if append:
                    append(_picture(photo, found, detector))
                yield record_of(source.path.as_posix(), photo, found, frame=index)
        except CrabsightError as error:
            if index < 0:
                raise
            on_error(error)  # handled inside the writer, to keep the frames that came before the damage


def _picture(photo: Photo, found: Detections, detector: Detector) -> Pixels:
    return annotate(photo, found, [object_class.name for object_class in detector.info.classes])


def record_of(source: str, photo: Photo, found: Detections, **where: int) -> Record:
    size = {"width": photo.width, "height": photo.height}
    return {"source": source, **where, **size, "detections": found.as_records()}
