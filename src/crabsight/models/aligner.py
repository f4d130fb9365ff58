"""The last stage of `edge`'s cascade: a network that measures a tail on a crop which is turned upright.

It sees one pose at one size, so a very small network places the hinge better than the reader does. It gives an
outline, because a box cannot be turned back.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from crabsight.core.geometry import ellipse
from crabsight.models.blocks import conv_norm
from crabsight.models.network import Config, Network, feature_extractor, in_float32
from crabsight.models.proposer import BACKBONE

SIZE, CONTEXT = 80, 1.5  # of the crop: in pixels, and in long sides of the tail's box
OUTLINE_POINTS = 32
DIRECTIONS = ellipse(np.array([-1, -1, 1, 1]), OUTLINE_POINTS)  # of the outline's points, from the crop's middle
_BLOCKS = 3  # of the stride-16 stage's six
_WIDTH = 128
_STEP = 0.1  # crop sides for an output of 1


class Aligner(Network):
    """Its offsets are (batch, 2 + outline, 2): the hinge, the tip and the outline, from the middle, in crop sides."""

    output_names = ("offsets",)
    usual: Tensor
    directions: Tensor

    def __init__(self, imagenet: Mapping[str, Tensor] | None = None) -> None:
        backbone = feature_extractor(BACKBONE, (16,), imagenet)
        defaults = backbone.model.pretrained_cfg
        super().__init__(Config(strides=(SIZE,)), defaults["mean"], defaults["std"])
        del backbone.model.blocks[2][_BLOCKS:]
        self.backbone, (channels,) = backbone, backbone.feature_info.channels()
        self.tower = nn.Sequential(conv_norm(channels, 32), nn.Conv2d(32, _WIDTH, SIZE // 16), nn.ReLU(inplace=True))
        self.offsets = nn.Conv2d(_WIDTH, 4 + OUTLINE_POINTS, 1)  # two points, and the length of each ray
        nn.init.normal_(self.offsets.weight, std=0.003)
        directions = torch.tensor(DIRECTIONS, dtype=torch.float32)
        self.register_buffer("directions", directions, persistent=False)
        self.register_buffer("usual", 0.3 * torch.cat([torch.tensor([[0, 1], [0, -1]]), directions]), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        (features,) = self.backbone(self.normalised(images))
        steps = _STEP * in_float32(self.offsets, self.tower(features)).flatten(1)
        return (self.usual + torch.cat([steps[:, :4].reshape(-1, 2, 2), steps[:, 4:, None] * self.directions], dim=1),)

    def predictions(self, images: Tensor) -> tuple[Tensor, ...]:
        return self(images)

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.backbone.parameters()
