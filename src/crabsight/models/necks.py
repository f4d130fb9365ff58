"""A feature pyramid of five levels, and the ways of fusing them further. Levels run from fine to coarse."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.blocks import separable


def _enlarged(coarse: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(coarse, size=(int(like.shape[2]), int(like.shape[3])))


def _halved(fine: Tensor) -> Tensor:
    return F.max_pool2d(fine, 3, 2, 1)


def _plain(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def _leaky(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))


class FeaturePyramid(nn.Module):
    """FPN (Lin et al., 2017) on three backbone stages, with two coarser levels on top."""

    def __init__(self, inputs: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(_plain(channels, width, 1) for channels in inputs)
        self.outputs = nn.ModuleList(_plain(width, width) for _ in inputs)
        self.coarser = nn.ModuleList(_plain(width, width, stride=2) for _ in range(2))

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        sums = [lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True)]
        for index in reversed(range(len(sums) - 1)):
            sums[index] = sums[index] + _enlarged(sums[index + 1], sums[index])
        levels = [output(total) for output, total in zip(self.outputs, sums, strict=True)]
        for layer in self.coarser:
            levels.append(layer(levels[-1]))
        return levels


class PathAggregation(nn.Module):
    """PAFPN (Liu et al., 2018): a second, bottom-up pass."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.downs = nn.ModuleList(_plain(width, width, stride=2) for _ in range(4))
        self.outputs = nn.ModuleList(_plain(width, width) for _ in range(4))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        fused = [levels[0]]
        for down, output, level in zip(self.downs, self.outputs, levels[1:], strict=True):
            fused.append(output(level + down(fused[-1])))
        return fused


class _WeightedSum(nn.Module):
    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(count))
        self.output = separable(width, width, 3)

    def forward(self, *maps: Tensor) -> Tensor:
        weights = self.weights.relu()
        weights = weights / (weights.sum() + 0.0001)
        return self.output(sum(weights[index] * features for index, features in enumerate(maps)))


class Bidirectional(nn.Module):
    """One BiFPN layer (Tan et al., 2020): top-down and then bottom-up, with a learned weight for each input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.top_down = nn.ModuleList(_WeightedSum(2, width) for _ in range(4))
        self.bottom_up = nn.ModuleList(_WeightedSum(count, width) for count in (3, 3, 3, 2))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        middle = list(levels)
        for index in reversed(range(4)):
            middle[index] = self.top_down[index](levels[index], _enlarged(middle[index + 1], levels[index]))
        fused = [middle[0]]
        for index, node in enumerate(self.bottom_up, 1):
            fused.append(node(levels[index], _halved(fused[-1]), *([middle[index]] if index < 4 else [])))
        return fused


class _AsffLevel(nn.Module):
    def __init__(self, target: int, width: int) -> None:
        super().__init__()
        self.downs = nn.ModuleList(_leaky(width, width, stride=2) for _ in range(target))  # one for each finer level
        self.gates = nn.ModuleList(_leaky(width, 16, 1) for _ in range(4))
        self.logits = nn.Conv2d(4 * 16, 4, 1)
        self.output = _leaky(width, width)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        target, resized = len(self.downs), []
        for index, level in enumerate(levels):
            pooled = level
            for _ in range(target - index - 1):
                pooled = _halved(pooled)
            resized.append(self.downs[index](pooled) if index < target else _enlarged(level, levels[target]))
        weights = self.logits(
            torch.cat([gate(features) for gate, features in zip(self.gates, resized, strict=True)], 1)
        )
        weights = weights.softmax(1).to(resized[0].dtype)
        return self.output(sum(weights[:, index : index + 1] * features for index, features in enumerate(resized)))


class AdaptiveFusion(nn.Module):
    """ASFF (Liu et al., 2019): each pixel of the first four levels chooses its own mix of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_AsffLevel(target, width) for target in range(4))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        return [*(fuse(levels[:4]) for fuse in self.levels), levels[4]]


FUSIONS: dict[str, Callable[[int], nn.Module]] = {
    "fpn": nn.Identity,
    "pafpn": PathAggregation,
    "bifpn": Bidirectional,
    "asff": AdaptiveFusion,
}
