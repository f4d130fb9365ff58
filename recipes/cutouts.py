"""Crabs and other things, cut from their photos and laid on one square canvas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import affine, bounding_box, centres, ellipse, rotation, sides, transform, warp
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.simulation.crab import DrawnCrab, draw_crab
from crabsight.training.data.dataset import outline_of

CANVAS, BODY = 672, 240  # sides in pixels: of the canvas, and of the body in its middle


@dataclass(frozen=True, eq=False)
class Cutout:
    """An underside lies with its eyes at the top, and a back with its long axis level."""

    pixels: Pixels  # (side, side, 3), with the photo's own surroundings
    alpha: Pixels  # (side, side)
    objects: tuple[LabelledObject, ...] = ()  # a crab's body, then its tail

    @property
    def side(self) -> int:
        return len(self.pixels)

    @property
    def unit(self) -> float:
        """Pixels in a body's width."""
        return self.side * BODY / CANVAS

    def resized(self, side: int) -> Cutout:
        pixels, alpha = (
            cv2.resize(own, (side, side), interpolation=cv2.INTER_AREA) for own in (self.pixels, self.alpha)
        )
        return Cutout(pixels, alpha, moved(self.objects, lambda points: points * side / self.side))

    def inside(self, shape: LabelledObject, blur: float) -> Array:
        """(side, side, 1): 1 within `shape`, with an edge that is `blur` body widths soft."""
        mask = cv2.fillPoly(np.zeros(self.alpha.shape, np.float32), [shape.outline.astype(np.int32)], 1)
        return soften(mask, blur * self.unit)[..., None]


def soften(image: Array, sigma: float) -> Array:
    return cv2.stackBlur(image, (2 * round(2.3 * sigma) + 1,) * 2)


def moved(objects: tuple[LabelledObject, ...], move) -> tuple[LabelledObject, ...]:
    """`move` maps (n, 2) points."""
    return tuple(
        replace(
            shape,
            outline=move(shape.outline),
            points={name: tuple(move(np.array([point]))[0].tolist()) for name, point in shape.points.items()},
        )
        for shape in objects
    )


def with_body_outline(photo: LabelledPhoto, masks: Path) -> LabelledPhoto:
    """The body's box becomes a polygon that has the same box, and stays tight when it is turned."""
    body, *tail = sorted(photo.objects, key=lambda shape: shape.label == "tail")
    outline = ellipse(body.box)
    points = np.argwhere(_largest_part(np.load(masks)["body"]))[:, ::-1]
    points = points[((points >= body.box[:2]) & (points <= body.box[2:])).all(axis=1)]
    if len(points) > 0.4 * sides(body.box).prod():
        hull = outline_of(LabelledObject("", cv2.convexHull(points.astype(np.int32))[:, 0].astype(float)))
        outline = (hull + outline_of(LabelledObject("", outline))) / 2 if tail else hull  # leg bases blur an underside
    box = bounding_box(outline)
    return replace(
        photo, objects=(replace(body, outline=(outline - box[:2]) * sides(body.box) / sides(box) + body.box[:2]), *tail)
    )


def cut_crab(photo: LabelledPhoto, masks: Path) -> Cutout:
    """`photo` comes from `with_body_outline`."""
    body, *tail = photo.objects
    if tail and len(tail[0].points) == 2:
        x, y = np.subtract(tail[0].points["hinge"], tail[0].points["tip"])
        turn = rotation(90 - np.degrees(np.arctan2(y, x)))
    else:
        turn = max(map(rotation, range(0, 180, 5)), key=lambda turn: np.ptp(body.outline @ turn[0]))
    box = bounding_box(body.outline @ turn.T)
    matrix = affine(turn * BODY / sides(box)[0], turn.T @ centres(box), np.full(2, CANVAS / 2))
    mask = np.load(masks)["whole"].astype(np.uint8)
    for shape in photo.objects:
        cv2.fillPoly(mask, [(shape.outline * 0.94 + 0.06 * centres(shape.box)).astype(np.int32)], 1)
    cutout = _cut(read_photo(photo.path).pixels, _largest_part(mask), matrix)
    return replace(cutout, objects=moved(photo.objects, lambda points: transform(points, matrix)))


def cut_things(photo: LabelledPhoto, masks: Path) -> Iterator[Cutout]:
    pixels, taken = read_photo(photo.path).pixels, np.zeros((photo.height, photo.width), bool)
    for mask in map(_largest_part, np.load(masks)["things"]):
        if 0.008 < mask.mean() < 0.6 and taken[mask].mean() < 0.5:
            taken |= mask
            box = bounding_box(np.argwhere(mask)[:, ::-1])
            yield _cut(
                pixels, mask, affine(np.eye(2) * 1.2 * BODY / sides(box).max(), centres(box), np.full(2, CANVAS / 2))
            )


def drawn_limbs(seed: int) -> Cutout:
    """A drawn crab, for its limbs: a crab in a hand seldom spreads its legs, as one on a belt does."""
    canvas, rng = np.zeros((CANVAS, CANVAS, 3), np.uint8), np.random.default_rng(seed)
    draw_crab(canvas, DrawnCrab(CANVAS / 2, CANVAS / 2, 0.92 * BODY, -90, "male", seed=seed), 0)
    grain = sum(cv2.resize(rng.normal(0.5, 0.13, (cells, cells)), (CANVAS, CANVAS)) for cells in (30, 130))
    return Cutout(
        (soften(canvas, 1.5) * grain[..., None]).clip(0, 255).astype(np.uint8),
        255 * canvas.any(axis=2).astype(np.uint8),
    )


def _largest_part(mask: Array) -> Array:
    """Without specks and holes."""
    closed = cv2.morphologyEx(cv2.medianBlur(mask.astype(np.uint8), 5), cv2.MORPH_CLOSE, np.ones((7, 7)))
    contours = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.fillPoly(np.zeros_like(closed), sorted(contours, key=cv2.contourArea)[-1:], 1) > 0


def _cut(pixels: Pixels, mask: Array, matrix: Array) -> Cutout:
    smooth = cv2.GaussianBlur(pixels, (0, 0), max(0.3, 0.35 / np.linalg.norm(matrix[0, :2])))
    alpha = cv2.warpAffine(255 * mask.astype(np.uint8), matrix, (CANVAS, CANVAS))
    return Cutout(warp(smooth, matrix, CANVAS, CANVAS), soften(alpha, 1))
