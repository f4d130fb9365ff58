"""Boxes, names, key points and hinge-to-tip arrows on a photo."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from crabsight.core.arrays import Array, Pixels
from crabsight.core.classes import class_title
from crabsight.core.detections import Detections
from crabsight.core.fonts import drawable, font_for
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.core.photos import ImageLike, Photo, as_photo

type Colour = tuple[int, int, int]

# Light colours that colour-blind readers can tell apart; they carry black text.
PALETTE: tuple[Colour, ...] = (
    *((86, 180, 233), (240, 130, 190), (0, 200, 150), (240, 228, 66)),
    *((230, 159, 0), (170, 160, 255), (255, 120, 90), (200, 200, 200)),
)


def annotate(
    image: ImageLike | Photo, found: Detections, class_names: Sequence[str] = (), *, scores: bool = True
) -> Pixels:
    """An RGB copy of the picture with `found` drawn on.

    A class's colour follows its place in `class_names`, or by default among the model's classes.
    """
    photo = as_photo(image)
    canvas, names = photo.pixels.copy(), [*class_names, *(object_class.name for object_class in found.classes)]
    line = max(2, round(max(canvas.shape) / 450))
    boxes = (found.boxes * np.tile(photo.reduction, 2)).round().astype(int).tolist()
    colours = [PALETTE[names.index(label) % len(PALETTE)] for label in found.labels]
    for box, points, colour in zip(boxes, found.points * photo.reduction, colours, strict=True):
        cv2.rectangle(canvas, box[:2], box[2:], colour, line)
        _draw_points(canvas, found.point_names, points, colour, line)
    tagged = np.zeros(canvas.shape[:2], bool)
    for index, (x0, y0, _, y1) in enumerate(boxes):
        text = (
            class_title(str(found.labels[index]))
            + ("?" if found.uncertain[index] else "")
            + (f" {found.scores[index]:.2f}" if scores else "")
        )
        tag = _tag(text, colours[index], 6 * line + 1)
        height, width = tag.shape[:2]
        left = max(0, min(x0, canvas.shape[1] - width))
        # Above the box or else below it. In a crowd, a name that would cover a better one is left out.
        for top in (max(0, y0 - height), max(0, min(y1, len(canvas) - height))):
            spot = np.s_[top : top + height, left : left + width]
            if not tagged[spot].any():
                paste(tag, canvas, left, top)
                tagged[spot] = True
                break
    return canvas


def _draw_points(canvas: Pixels, names: Sequence[str], points: Array, colour: Colour, line: int) -> None:
    """An arrow from a red hinge to the tip. Any other point is a dot, whose colour follows its place in `names`."""
    places = {
        name: xy.round().astype(int).tolist() for name, xy in zip(names, points, strict=True) if np.isfinite(xy[0])
    }
    if places.keys() >= {*TAIL_POINTS}:
        cv2.arrowedLine(canvas, places["hinge"], places.pop("tip"), colour, line, cv2.LINE_AA, tipLength=0.18)
    for name, place in places.items():
        if name != "hinge":
            cv2.circle(canvas, place, 2 * line + 2, (0, 0, 0), -1, cv2.LINE_AA)
        fill = (255, 60, 60) if name == "hinge" else PALETTE[names.index(name) % len(PALETTE)]
        cv2.circle(canvas, place, 2 * line + 1, fill, -1, cv2.LINE_AA)


def paste(tag: Pixels, canvas: Pixels, left: int, top: int) -> None:
    """As much of `tag` as fits."""
    spot = canvas[top:, left:]
    spot[: len(tag), : tag.shape[1]] = tag[: len(spot), : spot.shape[1]]


def side_by_side(photo: Photo, truth: Detections, found: Detections, class_names: Sequence[str]) -> Pixels:
    """Labels on the left, detections on the right."""
    return np.hstack([annotate(photo, truth, class_names, scores=False), annotate(photo, found, class_names)])


def caption(text: str, width: int, size: int = 17) -> Pixels:
    """A white strip with a line of text, to put above a picture."""
    tag = _tag(text, (255, 255, 255), size)[:, :width]
    return cv2.copyMakeBorder(tag, 0, 0, 0, width - tag.shape[1], cv2.BORDER_CONSTANT, value=(255, 255, 255))


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int) -> Pixels:
    text = drawable(" ".join(text.split()))
    font = font_for(text, size)
    tag = Image.new("RGB", (round(font.getlength(text)) + 6, round(1.35 * size)), colour)
    ImageDraw.Draw(tag).text((3, tag.height / 2), text, (0, 0, 0), font, anchor="lm")
    return np.asarray(tag)
