"""The first stage of `edge`'s cascade: a network that only says where bodies may be.

It sees the whole photo, so it must cost little: it is MobileNetV4-conv-small, cut halfway through its stride-16 stage.
A plain network of half the cost, trained from nothing, misses too many crabs of other species.
"""

from collections.abc import Iterable, Mapping

from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.blocks import Level, conv_norm, read_levels, separable
from crabsight.models.network import Config, Network, feature_extractor
from crabsight.models.size import freeze_early_layers

BACKBONE, STRIDES = "mobilenetv4_conv_small.e2400_r224_in1k", (8, 16)
_BLOCKS = 3  # of the stride-16 stage's six
_WIDTH = 64


class Proposer(Network):
    def __init__(self, imagenet: Mapping[str, Tensor] | None = None) -> None:
        backbone = feature_extractor(BACKBONE, STRIDES, imagenet)
        defaults = backbone.model.pretrained_cfg
        super().__init__(Config(strides=STRIDES), defaults["mean"], defaults["std"])
        self.backbone, (fine, coarse), width, narrow = backbone, backbone.feature_info.channels(), _WIDTH, _WIDTH // 2
        del backbone.model.blocks[2][_BLOCKS:]
        self.lateral, self.top_down = conv_norm(fine, narrow), conv_norm(width, narrow)
        self._levels = [
            Level(separable(narrow, narrow, kernel=3), narrow),
            Level(nn.Sequential(separable(coarse, width), separable(width, width)), width),
        ]
        self.levels = nn.ModuleList(self._levels)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.backbone(self.normalised(images))
        coarse = self._levels[1].tower(coarse)
        fine = self._levels[0].tower(self.lateral(fine) + F.interpolate(self.top_down(coarse), scale_factor=2.0))
        return read_levels(self._levels, [fine, coarse])

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.backbone.parameters()

    def freeze(self) -> None:
        freeze_early_layers(self, self.backbone)
