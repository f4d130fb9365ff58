"""Which channels of a network must go together, and taking them out."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch_pruning
from torch import Tensor, nn

from crabsight.core.errors import CrabsightError
from crabsight.models.network import Network
from crabsight.models.size import is_depthwise, keep_channels

type Measure = Callable[[nn.Module], Tensor]  # a layer to a number for each of its weights
OUTPUTS, INPUTS = 0, 1  # axes of a kernel


@dataclass(frozen=True)
class Channels:
    """A network's prunable channels, numbered one group after another.

    A *channel* is everything that lives or dies together: filters, batch norm entries, depthwise filters, partners
    in a sum, and each consumer's input column. A *group* is the channels of one producing layer.
    """

    sizes: list[int]  # channels in each group
    slices: dict[tuple[str, int], Tensor]  # by layer name and axis, the channel of each index; `count` where fixed

    @property
    def count(self) -> int:
        return sum(self.sizes)

    @classmethod
    def of(cls, network: Network) -> Channels:
        """Traced by DepGraph (Fang et al., 2023). The prediction layers' outputs are never pruned, nor other stages."""
        others = {layer for stage in network.cascade_stages if stage is not network for layer in stage.modules()}
        names = {
            layer: name
            for name, layer in network.named_modules()
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d) and layer not in others
        }
        graph = torch_pruning.DependencyGraph().build_dependency(network.eval().requires_grad_(True), _probe(network))
        slices = {
            (name, axis): torch.full([width], -1) for layer, name in names.items() for axis, width in _axes(layer)
        }
        sizes: list[int] = []
        with _exactly(network):
            for group in graph.get_all_groups([*network.prediction_layers((), (), ())], (nn.Conv2d,)):
                for member in (item for item in group.items if item.dep.target.module in names):
                    layer = member.dep.target.module
                    produces = graph.is_out_channel_pruning_fn(member.dep.handler) or len(_axes(layer)) == 1
                    channels = sum(sizes) + torch.tensor(member.root_idxs)
                    slices[names[layer], OUTPUTS if produces else INPUTS][member.idxs] = channels
                sizes.append(len(group[0].idxs))
        return cls(sizes, {key: torch.where(ids < 0, sum(sizes), ids) for key, ids in slices.items()})

    def without(self, kept: Tensor) -> Channels:
        """The numbering of the network that `remove` gives."""
        numbers, masks = torch.cat([kept.cumsum(0) - 1, kept.sum()[None]]), self._masks(kept)
        sizes = [int(group.sum()) for group in kept.split(self.sizes)]
        return Channels(sizes, {key: numbers[ids[masks[key]]] for key, ids in self.slices.items()})

    def to(self, device: torch.device) -> Channels:
        return Channels(self.sizes, {key: ids.to(device) for key, ids in self.slices.items()})

    def totals(self, network: Network, measure: Measure) -> Tensor:
        """For each channel, the sum of `measure` over all its weights."""
        layers, values = dict(network.named_modules()), {}
        for name, axis in self.slices:
            if axis == OUTPUTS:
                measured = measure(layers[name])
                values[name] = measured.sum((2, 3)) if measured.ndim == 4 else measured[:, None]
        sums = torch.cat([values[name].sum(1 - axis) for name, axis in self.slices])
        return sums.new_zeros(self.count + 1).index_add(0, torch.cat([*self.slices.values()]), sums)[:-1]

    def cost(self, dense_costs: dict[str, int], kept: Tensor) -> float:
        """The multiply-adds that remain of each named convolution's when only the channels `kept` (bool) do."""
        shares = {key: float(mask.float().mean()) for key, mask in self._masks(kept).items()}
        return sum(cost * shares[name, OUTPUTS] * shares.get((name, INPUTS), 1) for name, cost in dense_costs.items())

    def remove(self, network: Network, kept: Tensor) -> Network:
        """A copy with only the channels `kept`, proved equal to the network with the others set to zero."""
        narrow, zeroed, masks = copy.deepcopy(network), copy.deepcopy(network).double(), self._masks(kept)
        for name in (name for name, axis in masks if axis == OUTPUTS):
            indices = [masks[name, axis].nonzero()[:, 0] for axis in (OUTPUTS, INPUTS) if (name, axis) in masks]
            keep_channels(narrow.get_submodule(name), *indices)
            for parameter in zeroed.get_submodule(name).parameters():
                parameter.data[~masks[name, OUTPUTS]] = 0
        with _exactly(network), torch.no_grad():
            outputs = [variant.eval()(_probe(network)) for variant in (copy.deepcopy(narrow).double(), zeroed)]
            torch.testing.assert_close(*outputs)
        return narrow

    def _masks(self, kept: Tensor) -> dict[tuple[str, int], Tensor]:
        with_fixed = torch.cat([kept, kept.new_ones(1)])
        return {key: with_fixed[ids] for key, ids in self.slices.items()}


@contextmanager
def _exactly(network: Network) -> Iterator[None]:
    try:
        yield
    except AssertionError, RuntimeError, IndexError:
        raise CrabsightError(
            f"The backbone {network.config.backbone} has layers that cannot be pruned exactly. Train with the "
            "default backbone or a ResNet."
        ) from None


def _axes(layer: nn.Module) -> list[tuple[int, int]]:
    """The axes along which a layer has channels of its own, with their widths."""
    shape = layer.get_parameter("weight").shape
    return [(OUTPUTS, shape[0])] if len(shape) == 1 or is_depthwise(layer) else [*enumerate(shape[:2])]


def _probe(network: Network) -> Tensor:
    return torch.randint(256, (1, 64, 64, 3), generator=torch.Generator().manual_seed(0)).to(network.mean.device)
