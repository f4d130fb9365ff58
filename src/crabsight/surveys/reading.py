"""From a survey's files to its views, with a note on each file that is left out."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crabsight.core.drawing import annotate
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import natural_order
from crabsight.core.parallel import prefetched
from crabsight.core.photos import Photo
from crabsight.core.video import BrokenVideoError, Video, writing_video
from crabsight.runtime.sources import SURVEYED, Source, map_photos
from crabsight.surveys.duplicates import DuplicateFinder
from crabsight.surveys.video_counter import SurveyFrame, VideoCounter
from crabsight.surveys.views import CrabCounter, View

_PHOTO_INTERVAL = 0.1  # seconds, for photos that are the frames of a belt
_LIVE_PHOTO = 4  # seconds: no longer than this is the clip that a phone saves beside a photo
_VIDEO_SIDE = 1280  # of the annotated video


@dataclass
class SurveyReader:
    counter: CrabCounter
    sources: Sequence[Source]
    mode: str | None
    folder: Path | None
    relative_to: Path | None
    on_progress: Callable[[float], None]
    failures: list[dict[str, Any]] = field(default_factory=list)  # as notes
    copies: list[str] = field(default_factory=list)

    def views(self) -> list[View]:
        ordered = sorted(self.sources, key=lambda source: natural_order(source.path))
        photos, videos = ([source for source in ordered if source.is_video == wanted] for wanted in (False, True))
        if self.mode == "belt" and photos:
            video_counter = VideoCounter(self.counter, f"{self._name(photos[0].path)} ...")
            for at, (source, photo) in enumerate(self._photos(photos)):
                video_counter.add(SurveyFrame(self._name(source.path), None, at * _PHOTO_INTERVAL, photo))
            views = [video_counter.view("belt")]
        else:
            views = [*self._photo_views(photos)]
        return [view for view in [*views, *self._video_views(videos, photos)] if view.frames]

    def _photo_views(self, sources: Sequence[Source]) -> Iterator[View]:
        duplicates = DuplicateFinder()
        for source, photo in self._photos(sources):
            if duplicates.original_of(source.path, photo):
                self.copies.append(self._name(source.path))
            else:
                yield self.counter.at_photo(self._name(source.path), photo)

    def _photos(self, sources: Sequence[Source]) -> Iterator[tuple[Source, Photo]]:
        photos = map_photos(lambda source: self.counter.detector.read(source.path), sources)
        for done, (source, photo) in enumerate(photos):
            self.on_progress(done / len(self.sources))
            if isinstance(photo, Photo):
                yield source, photo
            elif photo:
                self._failed(photo, kind="unreadable", file=self._name(source.path))

    def _video_views(self, videos: Sequence[Source], photos: Sequence[Source]) -> Iterator[View]:
        """Files that go on from one another make one view."""
        stills, digests = {str(photo.path.with_suffix("")).casefold() for photo in photos}, set[bytes]()
        runs: list[VideoCounter] = []
        for done, source in enumerate(videos, len(photos)):
            try:
                video, known = Video(source.path), len(digests)
                with source.path.open("rb") as file:
                    digests.add(hashlib.file_digest(file, "sha256").digest())
                is_live_photo = (
                    str(source.path.with_suffix("")).casefold() in stills
                    and video.frame_count <= _LIVE_PHOTO * video.fps
                )
                if is_live_photo or len(digests) == known:
                    self.copies.append(self._name(source.path))
                else:
                    self._follow(video, source, runs, done)
            except CrabsightError as error:
                self._failed(error, kind="unreadable", file=self._name(source.path))
            while len(runs) > 1:
                yield self._ended(runs.pop(0))
        yield from map(self._ended, runs)

    def _follow(self, video: Video, source: Source, runs: list[VideoCounter], done: int) -> None:
        """In the last of `runs` if the video goes on from that, and otherwise in a new one."""
        name, index = self._name(source.path), -1
        target = self.folder and self.folder / source.name.with_suffix(f"{SURVEYED}.mp4")
        start = runs[-1].seconds + 1 / video.fps if runs else 0
        try:
            with writing_video(target, video.fps) if target else nullcontext() as show:
                for index, (seconds, pixels) in enumerate(prefetched(video.timed())):
                    self.on_progress((done + min(1, index / max(video.frame_count, 1))) / len(self.sources))
                    frame = SurveyFrame(name, index, start + seconds, Photo.of(pixels))
                    if not index and runs and runs[-1].goes_on_in(frame):
                        runs[-1].source = runs[-1].source.removesuffix(" ...") + " ..."
                    elif not index:
                        runs.append(VideoCounter(self.counter, name))
                    runs[-1].add(frame)
                    if show:
                        picture = frame.photo.shrunk(_VIDEO_SIDE)
                        show(annotate(picture, runs[-1].shown(), self.counter.classes, scores=False))
        except BrokenVideoError as error:
            if index < 0:
                raise
            self._failed(error, kind="incomplete", file=name, frames=index + 1)

    def _ended(self, run: VideoCounter) -> View:
        return run.view(None if self.mode == "samples" else self.mode)

    def _name(self, path: Path) -> str:
        return (path.relative_to(self.relative_to) if self.relative_to else path).as_posix()

    def _failed(self, error: CrabsightError, **note: object) -> None:
        log.error(error)
        self.failures.append(note)
