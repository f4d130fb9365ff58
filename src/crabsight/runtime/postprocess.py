"""Post-processing: from a network's cells to objects, by NMS and box voting.

A *shape* is x and y of a box's two corners and then of each key point, so that one map moves them all.
With one crab in a frame the arrays are tiny, so time here goes by the number of NumPy calls.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crabsight.core.arrays import Array
from crabsight.runtime.model_info import PostprocessConfig

# A network: (batch, height, width, 3) pixels to the outputs of docs/model-file.md, scores and offsets first.
type Infer = Callable[[Array], Sequence[Array]]
type Merged = tuple[list[float], float, list[float]]  # a shape, its score, and each class's share of that


ANY_BODY = -1
CROPS_A_BATCH = 16  # more would only spill out of the cache
_EDGES_TO_SIDES = np.array([[-1, 0] * 2, [0, -1] * 2, [1, 0] * 2, [0, 1] * 2], float)  # to width, height, width, height


@dataclass(slots=True)
class Candidate:
    """An object on its way through the pipeline. Plain Python is several times faster than NumPy for so few."""

    shape: list[float]  # in the pixels that were decoded
    score: float
    class_id: int  # ANY_BODY until a body's class is settled
    shares: Sequence[float] = ()  # of each body class: a body's own, or what a part's crop says of its body
    uncertain: bool = False


def named_score[Number: (float, Array)](score: Number, share: Number) -> Number:
    """A body's score, given its class's `share` of the vote. A crab of doubtful sex is still a crab."""
    return score * share**0.5


def nms(boxes: Sequence[Sequence[float]], scores: Sequence[float], min_score: float, max_iou: float) -> Array:
    """Non-maximum suppression: indices of the boxes that no better one overlaps by more than `max_iou`, best first."""
    rectangles = [(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes]
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores, min_score, max_iou), dtype=int)


def anchors_of(cells: Array, points: int) -> Array:
    """(2, n, shape) from the (n, 3) of `cell_grid`: the shape at no offset, and the step for an offset of one."""
    return np.stack([np.tile(cells[:, :2], 2 + points), np.tile(cells[:, 2:], 4 + 2 * points)]).astype(float)


def shapes_at(offsets: Array, anchors: Array) -> Array:
    return anchors[0] + offsets * anchors[1]


def box_voting(leader_boxes: Array, leader_scores: Array, boxes: Array, scores: Array, reach: float) -> Array:
    """(leaders, cells): each cell's share in the object that a leading cell saw. Rows add up to 1.

    `boxes` is (cells, 4) and `scores` (cells,), or both have a first axis with an entry for each leader.

    An average of the cells that agree is steadier than the leader alone. A vote fades to nothing at half the leader's
    score and at `reach`, so the result neither jumps with rounding nor depends on a minimum score.
    """
    leading, per_side = leader_scores[:, None], 1 / np.maximum(leader_boxes.dot(_EDGES_TO_SIDES), 1e-3)
    distances = (per_side[:, None] @ np.abs(leader_boxes[:, :, None] - boxes.swapaxes(-1, -2)))[:, 0]
    votes = np.maximum(reach - distances, 0) * np.maximum(np.minimum(scores, leading) - leading / 2, 0)
    return votes / np.maximum(np.add.reduce(votes, axis=1, keepdims=True), 1e-300)


def decode(
    scores: Array, offsets: Array, anchors: Array, min_score: float, config: PostprocessConfig
) -> Iterable[Merged]:
    """Merge cells into objects, best first, for classes that exclude one another.

    `scores` is (cells, classes). NMS picks a leading cell for each object, and its neighbours vote on the
    shape and the class.
    """
    strength = scores[:, 0] if scores.shape[1] == 1 else np.add.reduce(scores, axis=1)
    (voters,) = (strength > min_score / 2).nonzero()
    if len(voters) > config.max_faint_cells:  # merging costs the square of their number
        count = np.clip(
            np.count_nonzero(strength[voters] > config.faint_score), config.max_faint_cells, config.max_cells
        )
        voters = voters[np.argsort(-strength[voters])[:count]]
    if not len(voters):
        return ()
    # In float64, or the rounding of the sums below would vary with the number of voters.
    strength = strength.take(voters).astype(float)
    shapes = shapes_at(offsets.take(voters, axis=0), anchors.take(voters, axis=1))
    boxes, strengths = shapes[:, :4], strength.tolist()
    leaders = nms(boxes.tolist(), strengths, min_score, config.nms_iou)[: config.max_detections]
    votes = box_voting(boxes.take(leaders, axis=0), strength.take(leaders), boxes, strength, config.voting_reach)
    shares = [[1.0]] * len(votes)
    if scores.shape[1] > 1:
        shares = (votes / strength).dot(scores.take(voters, axis=0)).tolist()
    return zip(votes.dot(shapes).tolist(), [min(strengths[at], 1) for at in leaders.tolist()], shares, strict=True)
