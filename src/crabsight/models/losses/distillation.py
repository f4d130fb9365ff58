"""Learning from a network that has the same cells, as a pruned one does from the dense one."""

import torch
from torch import Tensor

from crabsight.models.losses.inputs import LossInputs, cross_entropy
from crabsight.models.network import Network


def distillation_loss(teacher: Network, inputs: LossInputs, logits: Tensor, offsets: Tensor) -> dict[str, Tensor]:
    """Match the teacher's scores everywhere, and its boxes and points where it sees an object."""
    with torch.no_grad():
        taught_logits, taught_offsets = teacher.to(logits.device).eval()(inputs.images)
        wanted = teacher.scores(taught_logits)
        by_class, slots = wanted.unbind(2), inputs.slots.tolist()
        weight = torch.zeros_like(offsets[..., 0])  # (batch, cells, slots)
        for slot, class_scores in zip(slots, by_class, strict=True):
            weight[..., slot] += class_scores.square()
        size = (taught_offsets[..., 2:4] - taught_offsets[..., :2]).mean(-1).clamp(min=0.5)
    scores = inputs.network.scores(logits)
    score_error = (scores - wanted).square() * cross_entropy(scores, wanted)
    shape_error = weight * (offsets - taught_offsets).abs().sum(-1) / (2 * size)
    return {"distillation": (score_error.sum() + shape_error.sum()) / weight.sum().clamp(min=1)}
