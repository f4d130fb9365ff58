"""Where a line's frames come from: one module for each `FrameSource`."""

from crabsight.conveyor.sources.folder import PhotoFile, WatchedFolder
from crabsight.conveyor.sources.genicam_camera import GenicamCamera
from crabsight.conveyor.sources.interface import FrameSource
from crabsight.conveyor.sources.opencv_camera import OpenCvCamera
from crabsight.conveyor.sources.video import VideoFile

SOURCES: tuple[type[FrameSource], ...] = (
    GenicamCamera,
    OpenCvCamera,
    WatchedFolder,
    PhotoFile,
    VideoFile,
)  # the first that accepts a name


def source_type(name: str) -> type[FrameSource]:
    return next(kind for kind in SOURCES if kind.accepts(name))
