"""The loss of a cascade's aligner."""

import torch
from torch import Tensor

from crabsight.core.geometry import rotation
from crabsight.models.aligner import DIRECTIONS
from crabsight.models.losses.inputs import LossInputs

_WEIGHT, _SMOOTHNESS = 20, 0.25
_AXES = DIRECTIONS @ rotation(4)  # off the rays, so that no point is judged along its own alone


def aligner_loss(inputs: LossInputs, offsets: Tensor) -> dict[str, Tensor]:
    """L1 on the hinge and tip, and on how far the outline reaches in each direction, as a turned box would."""
    truth, outline = inputs.points[:, 0] / inputs.images.shape[1] - 0.5, offsets[:, 2:]
    axes = torch.as_tensor(_AXES.T, dtype=offsets.dtype, device=offsets.device)
    reach_error = ((outline @ axes).amax(dim=1) - (truth[:, 2:] @ axes).amax(dim=1)).abs()
    roughness = (2 * outline - outline.roll(1, 1) - outline.roll(-1, 1)).abs().mean()
    point_error = (offsets[:, :2] - truth[:, :2]).abs().mean()
    return {"alignment": _WEIGHT * (point_error + (inputs.trust * reach_error).mean() + _SMOOTHNESS * roughness)}
