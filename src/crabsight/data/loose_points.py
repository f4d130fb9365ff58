"""Give each key point that was drawn on its own to an object."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from crabsight.core.geometry import areas, sides
from crabsight.core.i18n import tr
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.data.coordinates import Warn
from crabsight.data.formats.raw import LoosePoint
from crabsight.data.labels import LabelledObject

_REACH = 0.15  # of an object's long side: a point this far outside its box still touches it
_USUAL = 0.8  # of the likeliest class's rate


class PointAssigner:
    """A point goes to the smallest shape that it touches, among the classes that points of its name usually touch.

    That takes the whole dataset to tell: a spine now and then falls in a tail's box, but always in a body's.
    """

    def __init__(self) -> None:
        self._pending: list[tuple[LoosePoint, list[LabelledObject], Warn]] = []
        self._touched: Counter[tuple[str, str]] = Counter()  # by the point's name and the class
        self._present: Counter[tuple[str, str]] = Counter()

    def add(self, points: Sequence[LoosePoint], objects: Sequence[LabelledObject], warn: Warn) -> None:
        """Those of one photo."""
        if not points:
            return
        objects = sorted(objects, key=lambda shape: float(areas(shape.box)))
        boxes, touched = np.reshape([shape.box for shape in objects], (-1, 4)), defaultdict(set)
        for point in points:
            gaps = np.maximum(boxes[:, :2] - point.place, point.place - boxes[:, 2:]).max(axis=1)
            near = list(compress(objects, gaps <= _REACH * sides(boxes).max(axis=1)))
            group = [shape for shape in objects if point.group is not None and shape.group == point.group]
            if group and point.name in TAIL_POINTS:  # which are the tail's, however badly they are placed
                near = group
            owners = [shape for shape in group if shape in near] or group or near
            self._pending.append(
                (point, [shape for shape in group or near if shape.label == point.owner] or owners, warn)
            )
            touched[point.name].update(owners)
        for name, shapes in touched.items():
            self._touched.update((name, shape.label) for shape in shapes)
            self._present.update((name, shape.label) for shape in objects)

    def assign(self) -> None:
        """Put the points in their objects' `points`."""
        for point, owners, warn in self._pending:
            rates = [
                self._touched[point.name, shape.label] / self._present[point.name, shape.label] for shape in owners
            ]
            usual = [shape for shape, rate in zip(owners, rates, strict=True) if rate >= _USUAL * max(rates)]
            owner = next(iter(owners if point.name in TAIL_POINTS else usual), None)
            x, y = point.place.tolist()
            if owner is None or point.name in owner.points:
                cause = tr("is the second on its object") if owner else tr("lies on no object")
                remedy = tr("Give it the group id of its own object.")
                warn(
                    "stray point",
                    tr(
                        "the {name} at ({x:.4g}, {y:.4g}) {cause} and is left out. {remedy}",
                        name=point.name,
                        x=x,
                        y=y,
                        cause=cause,
                        remedy=remedy,
                    ),
                )
            else:
                owner.points[point.name] = x, y
