"""From a network's cells to objects.

A *shape* is (4, 2): a box's two corners, then the hinge and the tip, so that one map moves them all.
With one crab in a frame the arrays are tiny, so time here goes by the number of NumPy calls.
"""

import cv2
import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import box_iou

MAX_DETECTIONS = 1000
_SAME_OBJECT_IOU = 0.55
_XY = np.array([0, 1] * 4)
_MAX_CELLS = 10_000
_FAINT, _MAX_CELLS_WITH_FAINT = 0.05, 500  # faint cells only fill the far end of a precision-recall curve


def boxes_of(shapes: Array) -> Array:
    return shapes[:, :2].reshape(-1, 4)


def suppress(boxes: Array, scores: Array, min_score: float, max_iou: float) -> Array:
    """Indices of the boxes that no better one overlaps by more than `max_iou`, best first."""
    rectangles = [(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes.tolist()]
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores.tolist(), min_score, max_iou), dtype=int)[:MAX_DETECTIONS]


def gather(scores: Array, offsets: Array, cells: Array, min_score: float) -> tuple[Array, Array]:
    """Merge cells into objects, best first, for classes that exclude one another.

    `scores` is (cells, classes), `offsets` is (cells, 8), in strides from a cell's centre, and `cells` is as
    `cell_grid` gives them. Returns shapes and their (n, classes) scores.

    Suppression picks a leading cell for each object; its neighbours then vote on the shape and the class, which
    is steadier than the leader alone. A vote fades to nothing at half the leader's score and at IoU 0.5, so the
    result neither jumps with rounding nor depends on `min_score`.
    """
    strength = scores[:, 0] if scores.shape[1] == 1 else scores.sum(axis=1)
    (voters,) = (strength > min_score / 2).nonzero()
    if len(voters) > _MAX_CELLS_WITH_FAINT:  # merging costs the square of their number
        count = np.clip(np.count_nonzero(strength[voters] > _FAINT), _MAX_CELLS_WITH_FAINT, _MAX_CELLS)
        voters = voters[np.argsort(-strength[voters])[:count]]
    if not len(voters):
        return np.empty((0, 4, 2)), scores[:0]
    # In float64, or the rounding of the sums below would vary with the number of voters.
    strength, cells = strength[voters].astype(float), cells.take(voters, axis=0).astype(float)
    shapes = offsets.take(voters, axis=0) * cells[:, 2:] + cells.take(_XY, axis=1)
    leaders = suppress(shapes[:, :4], strength, min_score, _SAME_OBJECT_IOU)

    leading = strength[leaders][:, None]
    votes = np.maximum(box_iou(shapes.take(leaders, axis=0)[:, :4], shapes[:, :4]) - 0.5, 0)
    votes *= np.maximum(np.minimum(strength, leading) - leading / 2, 0)
    total = votes.sum(axis=1, keepdims=True)
    if not total.all():  # an inside-out box overlaps nothing, not even itself
        votes, leading, total = (one[total[:, 0] > 0] for one in (votes, leading, total))
    votes /= total
    class_scores = np.minimum(leading, 1)
    if scores.shape[1] > 1:
        class_scores = class_scores * (votes / strength).dot(scores.take(voters, axis=0))
    return votes.dot(shapes).reshape(-1, 4, 2), class_scores
