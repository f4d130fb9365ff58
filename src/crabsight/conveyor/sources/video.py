"""Recordings."""

import time
from collections.abc import Iterable
from pathlib import Path

from crabsight.conveyor.sources.interface import TICK, Frame, Frames, FrameSource, SourceOptions
from crabsight.conveyor.sources.opencv_camera import without_secrets
from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.parallel import prefetched
from crabsight.core.video import Video


def played(timed: Iterable[tuple[float, Pixels]], *, paced: bool) -> Frames:
    """Every frame, as fast as they are used, or else no faster than they were filmed."""
    start = time.perf_counter()
    for index, (seconds, pixels) in enumerate(timed):
        while paced and (early := start + seconds - time.perf_counter()) > 0:
            time.sleep(min(early, TICK))
            if early > TICK:
                yield None
        yield Frame(index, seconds, time.perf_counter(), pixels)


class VideoFile(FrameSource):
    is_live, is_path = False, True

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        if not Path(name).is_file():
            raise CrabsightError(
                f"{without_secrets(name)}: no such video or folder. A camera is a number or an rtsp:// address."
            )
        self._video = Video(Path(name))

    @staticmethod
    def accepts(_name: str) -> bool:
        return True

    def frames(self) -> Frames:
        return played(prefetched(self._video.timed()), paced=self._options.paced)
