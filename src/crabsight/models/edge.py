"""`edge`: crabsight's own detector, shaped by measured CPU latency.

An ImageNet backbone is cut after its stride-16 stage, because the next stage holds most of the weights and little
of the detail. A small anchor-free head reads it there. Levels at stride 8 and 32 exist only when the data has
objects that need them.

For crabs it is a cascade: a cheaper network proposes bodies, this one reads a crop of each, and a third measures tails.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product

from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.aligner import Aligner
from crabsight.models.blocks import Level, conv_norm, read_levels, separable
from crabsight.models.network import Config, Network, feature_extractor
from crabsight.models.proposer import BACKBONE, Proposer
from crabsight.models.recipes import Recipe
from crabsight.models.size import freeze_early_layers


@dataclass(frozen=True, kw_only=True)
class EdgeConfig(Config):
    family = "edge"
    size_step = 16

    backbone: str = BACKBONE
    slots: int = 1  # boxes that one cell predicts
    points: int = 2  # key points with each box
    strides: tuple[int, ...] = (16,)  # ascending: 16, with or without 8 and 32
    width: int = 64
    cascade: bool = False  # it reads crops, about the bodies that a `Proposer` finds
    aligns: bool = False  # and an `Aligner` measures their tails again


class Edge(Network):
    config: EdgeConfig

    def __init__(self, config: EdgeConfig, imagenet: Mapping[str, Tensor] | None = None) -> None:
        backbone = feature_extractor(config.backbone, (8, 16), imagenet)
        super().__init__(config, backbone.model.pretrained_cfg["mean"], backbone.model.pretrained_cfg["std"])
        self.backbone = backbone
        (fine, coarse), width = backbone.feature_info.channels(), config.width
        towers = {
            8: nn.Sequential(separable(width, width), separable(width, width, kernel=3)),
            16: nn.Sequential(separable(coarse, width), separable(width, width)),
            32: nn.Sequential(separable(coarse, width, stride=2), separable(width, width)),
        }
        self._levels = {
            stride: Level(towers[stride], width, config.classes, config.slots, config.points)
            for stride in config.strides
        }
        self.levels = nn.ModuleDict({str(stride): level for stride, level in self._levels.items()})
        self.lateral = conv_norm(fine, width) if 8 in config.strides else None
        self.proposer = Proposer(imagenet if config.backbone == BACKBONE else None) if config.cascade else None
        self.aligner = Aligner(imagenet if config.backbone == BACKBONE else None) if config.aligns else None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.backbone(self.normalised(images))
        features = {stride: level.tower(coarse) for stride, level in self._levels.items() if stride != 8}
        if self.lateral is not None:
            features[8] = self._levels[8].tower(self.lateral(fine) + F.interpolate(features[16], scale_factor=2.0))
        return read_levels(self._levels.values(), [features[stride] for stride in self._levels])

    def prediction_layers(
        self, classes: Sequence[Hashable], slots: Sequence[Hashable], points: Sequence[Hashable]
    ) -> dict[nn.Module, list[Hashable]]:
        meanings: dict[nn.Module, list[Hashable]] = {}
        for level in self._levels.values():
            meanings |= {
                level.scores: [*classes],
                level.offsets: [*product(slots, ["top left", "bottom right", *points], "xy")],
            }
        return meanings

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        others = (stage.pretrained_parameters() for stage in self.cascade_stages if stage is not self)
        return [*self.backbone.parameters(), *chain.from_iterable(others)]

    def freeze(self) -> None:
        freeze_early_layers(self, self.backbone)
        if self.proposer:
            self.proposer.freeze()


RECIPES = {
    "default": Recipe(learning_rate=0.004, start="bundled"),
    "muon": Recipe(learning_rate=0.004, start="bundled", optimizer="muon"),
}
