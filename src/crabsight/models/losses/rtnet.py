"""TOOD's loss (Feng et al., 2021): ATSS while the predictions mean nothing, then task alignment."""

import math

import torch
from torch import Tensor

from crabsight.models.losses.assign import assign_atss, assign_task_aligned, iou_giou
from crabsight.models.losses.inputs import LossInputs, cross_entropy

_ATSS_SHARE = 4 / 50  # of the run: the first 4 of the paper's 50 rounds


def tood_loss(inputs: LossInputs, logits: Tensor, offsets: Tensor) -> dict[str, Tensor]:
    config, scores, boxes = inputs.network.config, inputs.network.scores(logits), inputs.boxes_at(offsets)
    strides = inputs.cells[:, 2:]
    points = inputs.cells[:, :2] - strides / 2
    inside = (_distances(points, inputs.boxes[:, :, None]) > 0.01).all(-1) & inputs.present[..., None]
    allowed = inside & ~inputs.ignored[..., None]

    warming_up = inputs.fraction < _ATSS_SHARE
    if warming_up:
        levels = [math.ceil(inputs.images.shape[1] / stride) ** 2 for stride in config.strides]
        owner, positive = assign_atss(inputs.boxes, points, strides, levels, allowed)
        quality = positive.float()
    else:
        own_scores = scores.detach().transpose(1, 2).take_along_dim(inputs.classes[..., None], 1)
        ious = iou_giou(boxes.detach()[:, None], inputs.boxes[:, :, None])[0]
        owner, quality = assign_task_aligned(
            own_scores, ious, allowed, top_k=13, score_power=config.p, iou_power=config.q
        )
    true_boxes = inputs.boxes.take_along_dim(owner[..., None], 1)
    wanted = inputs.one_hot.take_along_dim(owner[..., None], 1) * quality[..., None]

    class_error = (
        (wanted - scores).square() * cross_entropy(scores, wanted) * (~inputs.ignore_mask(inside) | (wanted > 0))
    )
    box_weight = quality
    if warming_up:  # focal loss, and boxes weighted by how central their cell is
        class_error = class_error * (0.75 - 0.5 * wanted)
        before, after = _distances(points, true_boxes).clamp(min=0.01).chunk(2, -1)
        across, down = (before.minimum(after) / before.maximum(after)).unbind(-1)
        box_weight = quality * (across * down).sqrt()
    return {
        "class": class_error.sum() / quality.sum().clamp(min=1),
        "box": 2 * (box_weight * (1 - iou_giou(boxes, true_boxes)[1])).sum() / box_weight.sum().clamp(min=1),
    }


def _distances(points: Tensor, boxes: Tensor) -> Tensor:
    """From (cells, 2) points to the left, top, right and bottom of (..., cells or 1, 4) boxes."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], -1)
