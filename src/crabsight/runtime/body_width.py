"""A body's width, which unlike its box does not depend on how the crab lies."""

from collections.abc import Callable

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import centres, rotation, sides

# From a box and (n, 2, 2) turns, the (n, 4) boxes of its body in the picture after each turn about the box's middle,
# measured from there.
type TurnedBoxes = Callable[[Array, Array], Array]

_SEARCHING, _MEASURING = np.array([0, 30, 60]), np.array([0, 90, 180, 270])  # degrees


def body_span(box: Array, turned_boxes: TurnedBoxes) -> Array:
    """(2, 2): the ends of the long axis of the body in `box`.

    Its extents in six directions are fitted with a + b cos 2(t - c), which gives that axis. It is then measured along
    it, in views that are the same however it lay.
    """
    boxes = turned_boxes(box, turns := np.array([rotation(-turn) for turn in _SEARCHING]))
    swing = 2 * (sides(boxes) * np.exp(2j * np.radians(np.add.outer(_SEARCHING, (0, 90))))).mean()
    axis, half = np.angle(swing, deg=True) / 2, (sides(boxes).mean() + abs(swing)) / 2
    centre = centres(box) + (centres(boxes)[:, None] @ turns).mean(axis=(0, 1))
    boxes = turned_boxes(
        np.concatenate([centre - half, centre + half]), np.array([rotation(-axis - turn) for turn in _MEASURING])
    )
    reach = sides(boxes)[np.arange(len(_MEASURING)), _MEASURING // 90 % 2].mean() / 2 * rotation(axis)[:, 0]
    return np.array([centre - reach, centre + reach])
