"""Boxes, names and hinge-to-tip arrows on a photo."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.fonts import drawable, font_for
from crabsight.core.photos import Photo

Colour = tuple[int, int, int]

# Light colours that colour-blind readers can tell apart; they carry black text.
PALETTE: tuple[Colour, ...] = (
    *((86, 180, 233), (240, 130, 190), (0, 200, 150), (240, 228, 66)),
    *((230, 159, 0), (170, 160, 255), (255, 120, 90), (200, 200, 200)),
)


def annotate(photo: Photo, found: Detections, class_names: Sequence[str], *, scores: bool = True) -> Pixels:
    """A copy of the photo's pixels with `found` drawn on. A class's colour follows its place in `class_names`."""
    canvas = photo.pixels.copy()
    line = max(1, round(max(canvas.shape) / 450))
    boxes = (found.boxes * np.tile(photo.reduction, 2)).round().astype(int).tolist()
    colours = [PALETTE[class_names.index(label) % len(PALETTE)] for label in found.labels]
    for box, points, colour in zip(boxes, found.points * photo.reduction, colours, strict=True):
        cv2.rectangle(canvas, box[:2], box[2:], colour, line)
        marks = points[np.isfinite(points[:, 0])].round().astype(int).tolist()
        if len(marks) == 2:
            cv2.arrowedLine(canvas, marks[0], marks[1], colour, line, cv2.LINE_AA, tipLength=0.18)
        if marks:
            cv2.circle(canvas, marks[0], 2 * line + 1, (255, 60, 60), -1, cv2.LINE_AA)
    for index in reversed(range(len(found))):  # the best last, so that its name stays on top
        text = found.labels[index] + "?" * bool(found.uncertain[index]) + f" {found.scores[index]:.2f}" * scores
        tag = _tag(text, colours[index], 7 + 5 * line)
        left = max(0, min(boxes[index][0], canvas.shape[1] - tag.shape[1]))
        top = max(0, boxes[index][1] - tag.shape[0])
        spot = canvas[top : top + tag.shape[0], left : left + tag.shape[1]]
        spot[:] = tag[: spot.shape[0], : spot.shape[1]]
    return canvas


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int) -> Pixels:
    text = drawable(" ".join(text.split()))
    font = font_for(text, size)
    tag = Image.new("RGB", (round(font.getlength(text)) + 6, round(1.35 * size)), colour)
    ImageDraw.Draw(tag).text((3, tag.height / 2), text, (0, 0, 0), font, anchor="lm")
    return np.asarray(tag)
