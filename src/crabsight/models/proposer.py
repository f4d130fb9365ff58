"""The first stage of `edge`'s cascade: a network that only says where bodies may be.

It sees the whole photo, so it must cost very little. On views this small, a few dense convolutions run faster than
the many thin layers of a mobile backbone. Dilation lets it see the largest bodies whole without a coarser level.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.blocks import Level, conv_norm, read_levels
from crabsight.models.network import Config, Network

STRIDES = (8, 16)


class Proposer(Network):
    def __init__(self, width: int = 32) -> None:
        super().__init__(Config(strides=STRIDES), (0.45, 0.45, 0.45), (0.25, 0.25, 0.25))
        wide = 3 * width // 2
        self.fine = nn.Sequential(
            conv_norm(3, width, 4, stride=4), conv_norm(width, width, 3, stride=2), conv_norm(width, width, 3)
        )
        self.coarse = nn.Sequential(conv_norm(width, wide, 3, stride=2), conv_norm(wide, wide, 3))
        self.context = nn.Sequential(conv_norm(wide, wide, 3, dilation=2), conv_norm(wide, wide, 3, dilation=3))
        self.lateral = conv_norm(wide, width)
        self._levels = [Level(conv_norm(width, width, 3), width), Level(conv_norm(wide, wide), wide)]
        self.levels = nn.ModuleList(self._levels)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(self.normalised(images))
        coarse = self.coarse(fine)
        coarse = coarse + self.context(coarse)
        features = fine + F.interpolate(self.lateral(coarse), scale_factor=2.0), coarse
        return read_levels(self._levels, [level.tower(own) for level, own in zip(self._levels, features, strict=True)])
