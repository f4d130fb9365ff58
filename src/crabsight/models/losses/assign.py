"""Which cells answer for which object. Nothing here branches on a tensor's values, so a GPU never waits for Python."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor


def iou_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (..., 4) boxes that broadcast together. An inside-out box has no area."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    (low_a, high_a), (low_b, high_b) = first.chunk(2, dim=-1), second.chunk(2, dim=-1)
    shared = area(low_a.maximum(low_b), high_a.minimum(high_b))
    union = area(low_a, high_a) + area(low_b, high_b) - shared + 1e-7
    hull = area(low_a.minimum(low_b), high_a.maximum(high_b)) + 1e-7
    return shared / union, shared / union - (hull - union) / hull


@torch.no_grad()
def assign_task_aligned(
    scores: Tensor, ious: Tensor, allowed: Tensor, *, top_k: int, score_power: float, iou_power: float
) -> tuple[Tensor, Tensor]:
    """Task alignment (Feng et al., TOOD, 2021): give each object the cells that both score it and locate it best.

    The inputs are (batch, objects, cells): a cell's score for the object's class, the IoU of its box with the
    object's, and whether it may keep a place among the `top_k`. A cell that two objects claim goes to the one it
    overlaps more. Returns, for each (batch, cell), its object's index and the score it should give: 0 for
    background, and for an object's best cell the best IoU that any of its cells reached.
    """
    alignment = scores.pow(score_power) * ious.pow(iou_power)
    best = alignment.topk(min(top_k, alignment.shape[2]), dim=2).indices
    claimed = torch.zeros_like(alignment).scatter_(2, best, 1.0) * (allowed & (alignment > 0))
    owner = (ious * claimed).argmax(dim=1, keepdim=True)
    claimed *= torch.zeros_like(claimed).scatter_(1, owner, 1.0)
    alignment *= claimed
    ceiling = (ious * claimed).amax(dim=2, keepdim=True) / alignment.amax(dim=2, keepdim=True).clamp(min=1e-30)
    return owner.squeeze(1), (alignment * ceiling).amax(dim=1)


@torch.no_grad()
def assign_atss(
    boxes: Tensor, points: Tensor, strides: Tensor, levels: Sequence[int], allowed: Tensor
) -> tuple[Tensor, Tensor]:
    """ATSS (Zhang et al., 2020), which needs no predictions: of the anchors near an object, those that fit it best.

    `boxes` is (batch, objects, 4), `points` is (cells, 2), `strides` is (cells, 1), `levels` counts each level's
    cells, and `allowed` is (batch, objects, cells). Returns each (batch, cell)'s object, and whether it has one.
    """
    ious = iou_giou(torch.cat([points - 4 * strides, points + 4 * strides], 1), boxes[:, :, None])[0]
    distances = (points - (boxes[:, :, None, :2] + boxes[:, :, None, 2:]) / 2).square().sum(-1)
    nearest = torch.cat(
        [
            start + level.topk(min(9, level.shape[2]), largest=False).indices
            for start, level in zip(accumulate(levels, initial=0), distances.split(list(levels), 2), strict=False)
        ],
        2,
    )
    candidates = ious.gather(2, nearest)
    good = candidates >= candidates.mean(2, keepdim=True) + candidates.std(2, keepdim=True)
    best, owner = (ious * (torch.zeros_like(allowed).scatter_(2, nearest, good) & allowed)).max(1)
    return owner, best > 0


@torch.no_grad()
def assign_simota(class_costs: Tensor, ious: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """SimOTA (Ge et al., YOLOX, 2021): an object takes its cheapest candidates, as many as its best IoUs add up to.

    The inputs are (batch, objects, candidates). Returns each (batch, candidate)'s object, and whether it has one.
    """
    costs = torch.where(allowed, class_costs - 3 * torch.log(ious + 1e-8), torch.inf)
    count = (ious * allowed).topk(10).values.sum(2, keepdim=True).floor().clamp(min=1)
    wanted = torch.arange(10, device=ious.device) < count
    taken = torch.zeros_like(allowed).scatter_(2, costs.topk(10, largest=False).indices, wanted)
    lowest, owner = torch.where(taken, costs, torch.inf).min(1)
    return owner, lowest.isfinite()
