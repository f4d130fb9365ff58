"""What every model family has in common."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import timm
import torch
from torch import Tensor, nn

from crabsight.core.arrays import Array

type Stage = Literal["proposer", "aligner"] | None  # of a cascade; None is the network itself


@dataclass(frozen=True, kw_only=True)
class Config:
    family: ClassVar[str] = ""
    switches: ClassVar[tuple[str, ...]] = ()  # the fields that a user may set
    size_step: ClassVar[int] = 32  # the input's sides are multiples of this

    classes: int = 1
    strides: tuple[int, ...]  # of each plane of cells
    backbone: str | None = None  # a timm name

    def fitted_to(self, box_sizes: Array) -> Self:
        """Adapted to the (n, 2) widths and heights of the training objects, in input pixels."""
        return self


class Network(nn.Module):
    """`forward` takes (batch, height, width, 3) uint8 RGB, and gives logits and offsets for every cell.

    Logits are (batch, cells, n), and `scores` turns them into (batch, cells, classes). Offsets are
    (batch, cells, slots, 4 + 2 x points): from the cell's centre to a box's two corners and each key point, in strides.
    """

    output_names: ClassVar[tuple[str, ...]] = ("scores", "offsets")
    mean: Tensor
    gain: Tensor
    proposer: Network | None  # in a cascade: it sees the whole photo, and this network only the crops
    aligner: Network | None  # in a cascade: it measures each tail again

    def __init__(self, config: Any, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.config, self.proposer, self.aligner = config, None, None
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(deviation).view(1, 3, 1, 1)))

    @property
    def cascade_stages(self) -> list[Network]:
        """In the order in which they see a photo."""
        return [stage for stage in (self.proposer, self, self.aligner) if stage]

    def stage(self, name: Stage) -> Network:
        """A stage that trains alone is its own `name`."""
        return (name and getattr(self, name)) or self

    def normalised(self, images: Tensor) -> Tensor:
        return (images.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) * self.gain

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def predictions(self, images: Tensor) -> tuple[Tensor, ...]:
        """The `output_names`, as a model file gives them."""
        logits, offsets = self(images)
        return self.scores(logits), offsets

    def prediction_layers(
        self, classes: Sequence[Hashable], slots: Sequence[Hashable], points: Sequence[Hashable]
    ) -> dict[nn.Module, list[Hashable]]:
        """The last layers, with a name for what each of their channels means, given those of their indices."""
        raise NotImplementedError

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Those that ImageNet supplies, which learn more slowly than the rest."""
        return ()

    def freeze(self) -> None:
        """Stop the layers that fine-tuning should leave alone. Call it after `train()`."""

    def fold(self) -> None:
        """Merge whatever only helps training into the convolutions, which changes no output."""


def feature_extractor(name: str, strides: Sequence[int], imagenet: Mapping[str, Tensor] | None) -> Any:
    """A timm model cut down to its stages at `strides`. Raises KeyError if `imagenet` belongs to another one."""
    if not timm.is_model(name):
        raise ValueError("timm has no model of that name")
    stages = tuple(stride.bit_length() - 7 for stride in strides)  # counted back from stride 32, which is -1
    backbone = timm.create_model(name, features_only=True, out_indices=stages, feature_cls="getter")
    if backbone.feature_info.reduction() != list(strides):
        raise ValueError(f"it has no stages at strides {', '.join(map(str, strides))}")
    if imagenet is not None:
        for key, tensor in backbone.model.state_dict().items():
            if imagenet[key].shape != tensor.shape:
                raise KeyError(key)
            tensor.copy_(imagenet[key])
    return backbone


def in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    """Apply a prediction layer outside mixed precision, because bfloat16 is too coarse for coordinates."""
    with torch.autocast(features.device.type, enabled=False):
        return layer(features.to(layer.weight.dtype))
