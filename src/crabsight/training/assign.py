"""Task-aligned assignment (Feng et al., TOOD, ICCV 2021): which cells answer for which object."""

import torch
from torch import Tensor


def overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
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
    scores: Tensor, ious: Tensor, *, top_k: int, score_power: float, iou_power: float
) -> tuple[Tensor, Tensor]:
    """Give each object the cells that both score it and locate it best.

    Both inputs are (batch, objects, cells): a cell's score for the object's class, and the IoU of its box with the
    object's, which is 0 where the cell may not answer for it. A cell that two objects claim goes to the one it
    overlaps more. Returns, for each (batch, cell), its object's index and the score it should give: 0 for
    background, and for an object's best cell the best IoU that any of its cells reached.
    """
    alignment = scores.pow(score_power) * ious.pow(iou_power)
    best = alignment.topk(min(top_k, alignment.shape[2]), dim=2).indices
    claimed = torch.zeros_like(alignment).scatter_(2, best, 1.0) * (alignment > 0)
    owner = (ious * claimed).argmax(dim=1, keepdim=True)
    claimed *= torch.zeros_like(claimed).scatter_(1, owner, 1.0)
    alignment *= claimed
    ceiling = (ious * claimed).amax(dim=2, keepdim=True) / alignment.amax(dim=2, keepdim=True).clamp(min=1e-30)
    return owner.squeeze(1), (alignment * ceiling).amax(dim=1)
