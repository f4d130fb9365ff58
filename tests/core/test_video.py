import struct

import cv2
import numpy as np
import pytest

from crabsight.core.video import BrokenVideoError, Video, writing_video
from crabsight.runtime.sources import list_sources

FRAMES, FPS = 120, 30


def save_video(path, codec="mp4v"):
    ground = cv2.blur(np.random.default_rng(0).integers(256, size=(96, 400, 3), dtype=np.uint8), (3, 3))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FPS, (128, 96))
    for index in range(FRAMES):
        writer.write(ground[:, 2 * index : 2 * index + 128].copy())
    writer.release()
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_a_whole_video_is_found_and_read(tmp_path, suffix):
    save_video(tmp_path / f"a{suffix}")
    (source,), errors = list_sources([tmp_path])
    assert (errors, source.is_video, sum(1 for _ in Video(source.path))) == ([], True, FRAMES)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_hole_in_the_middle_is_named(tmp_path, suffix):
    data = (path := save_video(tmp_path / f"a{suffix}")).read_bytes()
    third = len(data) // 3
    path.write_bytes(data[:third] + bytes(third) + data[2 * third :])
    with pytest.raises(BrokenVideoError, match=path.name):
        list(Video(path))


def test_a_spoilt_end_is_not_taken_for_a_trim(tmp_path):
    data = (path := save_video(tmp_path / "a.mp4")).read_bytes()
    end = data.rindex(b"moov") - 4
    path.write_bytes(data[: end // 2].ljust(end, b"\xff") + data[end:])
    with pytest.raises(BrokenVideoError, match="ends after"):
        list(Video(path))


def test_frames_that_a_trim_hides_are_not_missed(tmp_path):
    data = bytearray((path := save_video(tmp_path / "a.mp4")).read_bytes())
    ticks_a_second = struct.unpack_from(">I", data, data.index(b"mdhd") + 16)[0]
    struct.pack_into(">II", data, data.index(b"elst") + 12, 2000, ticks_a_second)  # 2,000 ms, from the first second
    path.write_bytes(data)
    assert sum(1 for _ in Video(path)) == 2 * FPS


def test_wide_pixels_are_made_square(tmp_path):
    data = bytearray((path := save_video(tmp_path / "a.mp4")).read_bytes())
    struct.pack_into(">I", data, data.index(b"tkhd") + 80, 256 << 16)  # the width at which it is shown
    path.write_bytes(data)
    assert next(iter(Video(path))).shape == (96, 256, 3)


def test_a_video_that_meets_a_full_disk_is_absent(tmp_path):
    resource = pytest.importorskip("resource", reason="Wine has no limit on a file's size")
    limits, frames = resource.getrlimit(resource.RLIMIT_FSIZE), [*Video(save_video(tmp_path / "in.mp4"))]
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="whole"), writing_video(tmp_path / "out.mp4", FPS) as append:
            [*map(append, frames)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]
