"""The frames of a video that are worth labelling: sharp ones that differ from one another."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.video import Video, frames_at

_WINDOW_SECONDS = 0.5  # each stretch this long offers its sharpest frame
_MIN_SHARPNESS = 0.5  # of the median among those
_MIN_CHANGE = 12  # grey levels, in the hundredth of the picture that changed most


def key_frames(path: Path, most: int) -> Iterator[tuple[int, Pixels]]:
    """Up to `most` frames with their numbers. The video is read twice, so that only thumbnails are held."""
    video = Video(path)
    window = max(1, round(_WINDOW_SECONDS * video.fps))
    offers: dict[int, tuple[float, int, Pixels]] = {}
    for index, frame in enumerate(video):
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (480, 360), interpolation=cv2.INTER_AREA)
        sharpness = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() ** 2
        if sharpness > offers.get(index // window, (-1,))[0]:
            offers[index // window] = sharpness, index, cv2.resize(grey, (40, 30), interpolation=cv2.INTER_AREA)

    floor = _MIN_SHARPNESS * np.median([sharpness for sharpness, _, _ in offers.values()])
    sharp = sorted((offer for offer in offers.values() if offer[0] >= floor), key=lambda offer: -offer[0])
    thumbnails = np.array([thumbnail.ravel() for _, _, thumbnail in sharp], np.float32)
    thumbnails -= thumbnails.mean(axis=1, keepdims=True)  # a change of exposure is no new view
    # From the sharpest, keep taking the frame least like any taken so far.
    chosen, novelty = set[int](), np.full(len(sharp), np.inf)
    while len(chosen) < most and novelty.max() >= _MIN_CHANGE:
        row = int(novelty.argmax())
        chosen.add(sharp[row][1])
        novelty = np.minimum(novelty, np.percentile(abs(thumbnails - thumbnails[row]), 99, axis=1))
    yield from frames_at(path, chosen)
