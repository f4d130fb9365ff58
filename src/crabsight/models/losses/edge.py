"""The loss of `edge`: an anchor-free head with points."""

import torch
from torch import Tensor
from torch.nn import functional as F

from crabsight.models.losses.assign import assign_task_aligned, iou_giou
from crabsight.models.losses.inputs import LossInputs

_BOX_WEIGHT, _POINT_WEIGHT = 2.5, 2.5


def edge_loss(inputs: LossInputs, logits: Tensor, offsets: Tensor) -> dict[str, Tensor]:
    """Class, box and point losses, each per unit of assigned score."""
    cells, classes, boxes, slack = inputs.cells, inputs.classes, inputs.boxes, inputs.slack
    slots = torch.as_tensor(inputs.slots, device=logits.device)[classes]
    # (batch, cells, slots, 2 + points, 2)
    shapes = cells[:, None, None, :2] + offsets.unflatten(3, (-1, 2)) * cells[:, None, None, 2:]

    # (batch, objects, cells). An object smaller than a cell still reaches the nearest ones.
    centres, half_sides = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    reach = half_sides.clamp(min=0.75 * min(inputs.network.config.strides))
    near = ((cells[:, :2] - centres[:, :, None]).abs() < reach[:, :, None]).all(dim=-1) & inputs.present[..., None]
    scores = logits.sigmoid()
    own_scores = scores.detach().transpose(1, 2).take_along_dim(classes[..., None], dim=1)

    def nearest_truth(box: Tensor, image: Tensor, row: Tensor) -> Tensor:
        """The labelled box, moved towards `box` by as much as its slack allows."""
        return box.detach().clamp(
            boxes[image, row] - slack[image, row, None], boxes[image, row] + slack[image, row, None]
        )

    wanted = torch.zeros_like(logits)
    box_loss = point_loss = logits.new_zeros(())
    for slot in range(shapes.shape[2]):
        allowed = near & ((slots == slot) & ~inputs.ignored)[..., None]
        image, row, cell = allowed.nonzero(as_tuple=True)
        ious = torch.zeros_like(own_scores)
        box = shapes.detach()[image, cell, slot, :2].flatten(1)
        # The floor keeps an object that no cell overlaps yet from going unlearnt.
        ious[allowed] = iou_giou(box, nearest_truth(box, image, row))[0].clamp(min=0.01)
        owner, quality = assign_task_aligned(own_scores, ious, allowed, top_k=10, score_power=0.5, iou_power=4)

        image, cell = quality.nonzero(as_tuple=True)
        row, weight, shape = owner[image, cell], quality[image, cell], shapes[image, cell, slot]
        wanted[image, cell, classes[image, row]] = weight
        box = shape[:, :2].flatten(1)
        true_box = nearest_truth(box, image, row)
        size = 2 * half_sides[image, row].mean(dim=1).clamp(min=4)
        box_error = 1 - iou_giou(box, true_box)[1] + (box - true_box).abs().mean(dim=1) / size
        box_loss = box_loss + (weight * inputs.trust[image, row] * box_error).sum()
        true_points = inputs.points[image, row]
        labelled_points = true_points[..., 0].isfinite().sum(dim=1).clamp(min=2)
        point_error = (shape[:, 2:] - true_points.nan_to_num()).abs() * true_points.isfinite()
        point_loss = point_loss + (weight * point_error.sum(dim=(1, 2)) / (labelled_points * size)).sum()

    # Quality focal loss (Li et al., 2020), except on barely visible objects, for their own class.
    class_error = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none") * (scores - wanted).square()
    class_loss = (class_error * (~inputs.ignore_mask(near) | (wanted > 0))).sum()
    total = wanted.sum().clamp(min=1)
    return {
        "class": class_loss / total,
        "box": _BOX_WEIGHT * box_loss / total,
        "points": _POINT_WEIGHT * point_loss / total,
    }
