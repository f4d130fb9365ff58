"""YOLOv7's loss (Wang et al., 2022): SimOTA over nearby anchors, CIoU, objectness and classes."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from crabsight.models.anchors import MAX_ANCHOR_RATIO
from crabsight.models.losses.assign import assign_simota, iou_giou
from crabsight.models.losses.inputs import LossInputs, cross_entropy

_OBJECTNESS_BALANCE = (4.0, 1.0, 0.4)  # by level


def yolo_loss(inputs: LossInputs, logits: Tensor, offsets: Tensor) -> dict[str, Tensor]:
    (batch, cell_count, _), side, class_count = logits.shape, inputs.images.shape[1], len(inputs.slots)
    nominated, by_object = nominate(inputs)
    # All objects of an image share one pool, in which a cell that several nominated stands once.
    pool = torch.where(by_object & ~inputs.ignored[..., None], nominated, cell_count).flatten(1)
    places = torch.arange(pool.shape[1], device=pool.device).expand_as(pool)
    first = pool.new_zeros(batch, cell_count + 1).scatter_reduce(1, pool, places, "amin", include_self=False)
    usable = (first.gather(1, pool) == places) & (pool < cell_count)
    pooled_logits, boxes = (
        tensor.take_along_dim(nominated.flatten(1)[..., None], 1) for tensor in (logits, inputs.boxes_at(offsets))
    )

    with torch.no_grad():
        scores = (pooled_logits[..., :1].sigmoid() * pooled_logits[..., 1:].sigmoid()).sqrt()
        as_other, as_own = (cross_entropy(scores, scores.new_full((), label)).transpose(1, 2) for label in (0, 1))
        class_costs = as_other.sum(1, keepdim=True) + inputs.one_hot @ (as_own - as_other)
        allowed = usable[:, None] & (inputs.present & ~inputs.ignored)[..., None]
        owner, positive = assign_simota(class_costs, iou_giou(boxes[:, None], inputs.boxes[:, :, None])[0], allowed)

    level = places % nominated.shape[2] // 9
    in_level = F.one_hot(level, 3) * positive[..., None]
    weight = (in_level / in_level.sum((0, 1)).clamp(min=1)).sum(2)  # sums the mean over each level's positives
    quality = complete_iou(boxes, inputs.boxes.take_along_dim(owner[..., None], 1))
    true_classes = inputs.one_hot.take_along_dim(owner[..., None], 1)
    class_error = F.binary_cross_entropy_with_logits(pooled_logits[..., 1:], true_classes, reduction="none").mean(2)

    def by_cell(cells: Tensor, chosen: Tensor, values: Tensor) -> Tensor:
        spare = torch.where(chosen, cells, cell_count)
        return values.new_zeros(batch, cell_count + 1).scatter(1, spare, values)[:, :-1]

    wanted = by_cell(pool, positive, quality.detach().clamp(min=0))
    barely_seen = (by_object & inputs.ignored[..., None]).flatten(1)
    judged = ~by_cell(nominated.flatten(1), barely_seen, barely_seen) | (wanted > 0)
    errors = F.binary_cross_entropy_with_logits(logits[..., 0], wanted, reduction="none") * judged
    levels = errors.split([3 * (side // stride) ** 2 for stride in (8, 16, 32)], 1)
    objectness = torch.stack(
        [share * level_errors.mean() for share, level_errors in zip(_OBJECTNESS_BALANCE, levels, strict=True)]
    )
    images = batch * inputs.world_size  # its losses are sums over a batch, and DDP averages
    return {
        "box": images * 0.05 * (weight * (1 - quality)).sum(),
        "objectness": images * (side / 640) ** 2 * objectness.sum(),
        "class": images * 0.5 * class_count / 80 * (weight * class_error).sum() * (class_count > 1),
    }


def nominate(inputs: LossInputs) -> tuple[Tensor, Tensor]:
    """For each object, 27 cells: under each anchor, its centre's cell and the nearer neighbour along x and along y.

    Returns their (batch, objects, 27) indices, and whether each exists and has an anchor that can reach the object.
    """
    boxes, side = inputs.boxes, inputs.images.shape[1]
    table = [
        [stride, *anchor]
        for stride, anchor in zip(inputs.network.config.strides, inputs.network.config.anchors, strict=True)
    ]
    planes = torch.tensor(table, dtype=boxes.dtype).to(boxes.device, non_blocking=True)
    strides, anchors = planes[:, :1], planes[:, 1:]
    across = (side / strides).long()  # (9, 1)
    ratios = (boxes[:, :, None, 2:] - boxes[:, :, None, :2]) / anchors
    fits = ((ratios < MAX_ANCHOR_RATIO) & (ratios > 1 / MAX_ANCHOR_RATIO)).all(-1, keepdim=True)

    centres = (boxes[:, :, None, :2] + boxes[:, :, None, 2:]) / 2 / strides  # (batch, objects, 9, 2)
    (x, y), (near_x, near_y) = centres.long().unbind(-1), (2 * centres.round().long() - centres.long() - 1).unbind(-1)
    columns, rows = torch.stack([x, near_x, x], -1), torch.stack([y, y, near_y], -1)
    exists = (columns >= 0) & (columns < across) & (rows >= 0) & (rows < across) & inputs.present[..., None, None]
    starts = across.square().cumsum(0) - across.square()
    return ((starts + rows * across + columns) * exists).flatten(2), (fits & exists).flatten(2)


def complete_iou(found: Tensor, true: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020): IoU less penalties for the distance between centres and for unlike shapes."""
    (found_low, found_high), (true_low, true_high) = found.chunk(2, -1), true.chunk(2, -1)
    iou = iou_giou(found, true)[0]
    diagonal = (found_high.maximum(true_high) - found_low.minimum(true_low)).square().sum(-1) + 1e-7
    distance = ((found_low + found_high - true_low - true_high) / 2).square().sum(-1)
    found_slope, true_slope = (
        torch.atan(size[..., 0] / (size[..., 1] + 1e-7)) for size in (found_high - found_low, true_high - true_low)
    )
    unlike = 4 / math.pi**2 * (found_slope - true_slope).square()
    return iou - distance / diagonal - (unlike / (1 - iou + unlike + 1e-7)).detach() * unlike
