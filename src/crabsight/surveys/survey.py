"""Count the crabs in photos and videos."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crabsight.core.classes import ObjectClass
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, natural_order, write_file
from crabsight.core.parallel import prefetched
from crabsight.core.photos import Photo
from crabsight.core.video import Video, writing_video
from crabsight.data.roles import with_roles
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import SHIPPED_MODELS
from crabsight.runtime.sources import Source, decoded, list_sources
from crabsight.surveys.crabs import CountedCrab, Crops
from crabsight.surveys.files import CSV_FILE, FORMAT_VERSION, REPORT_FILE, SURVEY_FILE, crop_file, write_survey
from crabsight.surveys.summary import Survey, summarised
from crabsight.surveys.views import CrabCounter, SurveyFrame, View, look_alike
from crabsight.surveys.wording import LANGUAGES

MODES = ("samples", "tank", "belt")
_PHOTO_INTERVAL = 0.1  # seconds, for photos that are the frames of a belt
_ANNOTATED = ".surveyed.mp4"
_COMPARED = 4  # earlier views that each is compared with


def survey(
    sources: PathLike | Iterable[PathLike],
    model: Detector | PathLike | None = None,
    *,
    out: PathLike | None = None,
    mode: str | None = None,
    limit: float | None = None,
    mm_per_pixel: float | None = None,
    roles: Mapping[str, str] | None = None,
    language: str = "en",
    relative_to: PathLike | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Survey:
    """The survey that docs/surveys.md describes, with its files in the folder `out` if that is given.

    `limit` is the highest precocious share that passes, in percent. Files are named from `relative_to`.
    `on_progress` hears the share that is done, and may raise to stop the survey.
    """
    folder = None if out is None else Path(out)
    _check(mode, limit, mm_per_pixel, language, folder)
    detector = Detector.of(model, "general")
    classes = _counted_classes(detector, roles or {})
    listed, errors = list_sources(as_paths(sources), skip=folder)
    listed = [source for source in listed if not _is_a_surveys_own(source.path)]
    for error in errors:
        log.error(error)
    with tempfile.TemporaryFile() as file:
        counter = CrabCounter(
            detector, [object_class.name for object_class in classes], Crops(file) if folder else None
        )
        reader = _Reader(counter, listed, mode, folder, Path(relative_to) if relative_to else None, on_progress)
        if not (views := reader.views()):
            raise CrabsightError("No photo or video could be read.")
        fullest = max(views, key=lambda view: (len(view.crabs), -sum(crab.unsure for crab in view.crabs)))
        crabs = fullest.crabs if mode == "tank" else [crab for view in views for crab in view.crabs]
        for number, crab in enumerate(crabs, 1):
            if folder and counter.crops and crab.crop:
                write_file(crop_file(folder, number), counter.crops.read(crab.crop))

    kinds = {view.kind for view in views}
    assumed = "belt" if kinds == {"belt"} else "tank" if kinds == {"tank"} and len(views) == 1 else "samples"
    notes = [*reader.notes, *_notes(views, mode)]
    if detector.is_shipped:
        notes.append({"kind": "green crabs"})
    result = summarised(
        {
            "format_version": FORMAT_VERSION,
            "mode": mode or assumed,
            "complete": not errors and not reader.notes,
            "notes": notes,
            "limit_percent": limit,
            "classes": {
                object_class.name: {
                    "sex": object_class.sex,
                    "maturity": object_class.maturity,
                    "side": object_class.side,
                }
                for object_class in classes
            },
            "views": [
                {"source": view.source, "kind": view.kind, "frames": view.frames, "crabs": len(view.crabs)}
                for view in views
            ],
            "crabs": [_record(number, crab, mm_per_pixel) for number, crab in enumerate(crabs, 1)],
        }
    )
    if folder:
        write_survey(folder, result, language)
    return result


def _check(
    mode: str | None, limit: float | None, mm_per_pixel: float | None, language: str, folder: Path | None
) -> None:
    for name, value, choices in (("mode", mode or MODES[0], MODES), ("language", language, LANGUAGES)):
        if value not in choices:
            raise CrabsightError(f"There is no {name} {value!r}. Choose from: {', '.join(choices)}.")
    if limit is not None and not 0 <= limit <= 100:
        raise CrabsightError(f"--limit is {limit}. Give a percentage from 0 to 100.")
    if mm_per_pixel is not None and not 0 < mm_per_pixel < 1000:
        raise CrabsightError(f"--mm-per-pixel is {mm_per_pixel}. Give a number above 0.")
    if folder and any((folder / name).exists() for name in (SURVEY_FILE, REPORT_FILE, CSV_FILE)):
        raise CrabsightError(f"{folder}: already holds results, which are never overwritten. Choose another --out.")


def _is_a_surveys_own(path: Path) -> bool:
    return path.name.endswith(_ANNOTATED) or (
        path.parent.name == "crops" and (path.parent.parent / SURVEY_FILE).exists()
    )


def _counted_classes(detector: Detector, roles: Mapping[str, str]) -> list[ObjectClass]:
    """The bodies, or in a model that has none, the classes without a role."""
    classes = with_roles(detector.info.classes, roles)
    counted = [object_class for object_class in classes if object_class.role == "body"] or [
        object_class for object_class in classes if object_class.role is None
    ]
    if not counted:
        raise CrabsightError(
            f"{detector.path}: finds only parts, not crabs. To count those, add --role {classes[0].name}=body."
        )
    return counted


@dataclass(frozen=True)
class _Reader:
    """Turns sources into views, and notes those that fail."""

    counter: CrabCounter
    sources: Sequence[Source]
    mode: str | None
    folder: Path | None
    relative_to: Path | None
    on_progress: Callable[[float], None]
    notes: list[dict[str, Any]] = field(default_factory=list)

    def views(self) -> list[View]:
        photos, videos = ([source for source in self.sources if source.is_video == wanted] for wanted in (False, True))
        if self.mode == "belt" and photos:
            photos.sort(key=lambda source: natural_order(source.path))
            frames = (
                SurveyFrame(name, None, at * _PHOTO_INTERVAL, photo)
                for at, (name, photo) in enumerate(self._photos(photos))
            )
            views = [self.counter.at_frames(f"{self._name(photos[0])} ...", frames, "belt", None)]
        else:
            views = [self.counter.at_photo(name, photo) for name, photo in self._photos(photos)]
        for done, source in enumerate(videos, len(photos)):
            try:
                views.append(view := self._video(source, done))
            except CrabsightError as error:
                self._failed(error, kind="unreadable", file=self._name(source))
            else:
                if view.fault:
                    self._failed(view.fault, kind="incomplete", file=view.source, frames=view.frames)
        return [view for view in views if view.frames]

    def _photos(self, sources: Sequence[Source]) -> Iterator[tuple[str, Photo]]:
        for done, (source, photo) in enumerate(decoded(sources, self.counter.detector.read)):
            self.on_progress(done / len(self.sources))
            if isinstance(photo, Photo):
                yield self._name(source), photo
            elif photo:
                self._failed(photo, kind="unreadable", file=self._name(source))

    def _video(self, source: Source, done: int) -> View:
        video, name = Video(source.path), self._name(source)

        def frames() -> Iterator[SurveyFrame]:
            for index, (seconds, pixels) in enumerate(prefetched(video.timed())):
                self.on_progress((done + min(1, index / max(video.frame_count, 1))) / len(self.sources))
                yield SurveyFrame(name, index, seconds, Photo.of(pixels))

        if self.counter.detector.path == SHIPPED_MODELS["general"]:
            log.info(
                f"{name}: general may take a second for each of its {video.frame_count} frames. "
                "Where bodies span 1/12 of the frame or more, --model bundled is far faster."
            )

        target = self.folder and self.folder / source.name.with_suffix(_ANNOTATED)
        with writing_video(target, video.fps) if target else nullcontext() as show:
            return self.counter.at_frames(name, frames(), None if self.mode == "samples" else self.mode, show)

    def _name(self, source: Source) -> str:
        return (source.path.relative_to(self.relative_to) if self.relative_to else source.path).as_posix()

    def _failed(self, error: CrabsightError, **note: object) -> None:
        log.error(error)
        self.notes.append(note)


def _notes(views: Sequence[View], mode: str | None) -> list[dict[str, Any]]:
    notes: list[dict[str, Any]] = [{"kind": "panned", "file": view.source} for view in views if view.panned]
    if small := [view.source for view in views if view.too_small]:
        notes.append({"kind": "too small", "file": small[0], "count": len(small)})
    pairs = ((earlier, view) for at, view in enumerate(views) for earlier in views[max(0, at - _COMPARED) : at])
    if mode is None and (alike := next((pair for pair in pairs if look_alike(*pair)), None)):
        notes.append({"kind": "one tank", "files": ", ".join(view.source for view in alike)})
    return notes


def _record(number: int, crab: CountedCrab, mm_per_pixel: float | None) -> dict[str, Any]:
    size = round(crab.pixels * mm_per_pixel, 1) if mm_per_pixel and crab.whole else None
    fields = {name: getattr(crab, name) for name in ("label", "unsure", "score", "source", "frame")}
    return {"id": number, **fields, "box": [*crab.box], "size_mm": size}
