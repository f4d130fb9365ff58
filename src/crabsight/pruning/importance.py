"""Five ways to tell which channels matter, and the sparse training that two of them rely on."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from crabsight.models.losses.inputs import LossInputs
from crabsight.models.network import Network
from crabsight.pruning.channels import Channels

_GROUP_PENALTY, _SCALE_PENALTY = 0.0005, 0.005


def _weight(layer: nn.Module) -> Tensor:
    return layer.get_parameter("weight")


def _squares(channels: Channels, network: Network) -> Tensor:
    return channels.totals(network, lambda layer: _weight(layer).square())


def _magnitudes(channels: Channels, network: Network) -> Tensor:
    return channels.totals(network, lambda layer: _weight(layer).abs())


def _relative(channels: Channels, scores: Tensor) -> Tensor:
    """Divided by their group's mean, so that groups can be ranked together."""
    return torch.cat([group / group.mean().clamp(min=1e-30) for group in scores.split(channels.sizes)])


def depgraph(channels: Channels, network: Network) -> Tensor:
    """Fang et al., 2023."""
    return _relative(channels, _squares(channels, network))


def l1(channels: Channels, network: Network) -> Tensor:
    """Li et al., 2017."""
    return _relative(channels, _magnitudes(channels, network))


def lamp(channels: Channels, network: Network) -> Tensor:
    """Lee et al., 2021: a channel's squares as a share of those of its group's channels that are at least as large."""
    groups = _squares(channels, network).split(channels.sizes)
    return torch.cat([group / ((group >= group[:, None]) * group).sum(1).clamp(min=1e-30) for group in groups])


def slim(channels: Channels, network: Network) -> Tensor:
    """Liu et al., 2017: batch norm scales. A PConv's bare 3x3 has none, so L1 ranks its channels."""
    scales = channels.totals(network, lambda layer: _weight(layer).abs() * isinstance(layer, nn.BatchNorm2d))
    groups = zip(scales.split(channels.sizes), _magnitudes(channels, network).split(channels.sizes), strict=True)
    return _relative(channels, torch.cat([own if own.any() else other for own, other in groups]))


def taylor(channels: Channels, network: Network) -> Tensor:
    """Molchanov et al., 2019: the first-order change in the loss. The network must hold its gradients."""
    return _relative(channels, channels.totals(network, lambda layer: (_weight(layer) * _weight(layer).grad).abs()))  # type: ignore[operator]


class GroupSparsity:
    """DepGraph's penalty. A channel's weights decay from once to 16 times as fast, the weaker it is in its group."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self._channels = Channels.of(network).to(device)
        self._groups = torch.repeat_interleave(torch.tensor(self._channels.sizes)).to(device)

    def __call__(self, inputs: LossInputs, _logits: Tensor, _offsets: Tensor) -> dict[str, Tensor]:
        squares = _squares(self._channels, inputs.network)
        norms, each = squares.detach().sqrt(), squares.new_zeros(len(self._channels.sizes))
        low, high = (
            each.scatter_reduce(0, self._groups, norms, end, include_self=False)[self._groups]
            for end in ("amin", "amax")
        )
        return {
            "sparsity": _GROUP_PENALTY / 2 * (16 ** ((high - norms) / (high - low).clamp(min=1e-12)) * squares).sum()
        }


class ScaleSparsity:
    """Network slimming's penalty: L1 on the batch norm scales."""

    def __init__(self, network: Network, _device: torch.device) -> None:
        self._norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]

    def __call__(self, _inputs: LossInputs, _logits: Tensor, _offsets: Tensor) -> dict[str, Tensor]:
        return {"sparsity": _SCALE_PENALTY * torch.cat([layer.weight for layer in self._norms]).abs().sum()}


@dataclass(frozen=True)
class Method:
    score: Callable[[Channels, Network], Tensor]
    sparsity: type[GroupSparsity | ScaleSparsity] | None = None
    needs_gradients: bool = False


METHODS = {
    "depgraph": Method(depgraph, GroupSparsity),
    "l1": Method(l1),
    "lamp": Method(lamp),
    "slim": Method(slim, ScaleSparsity),
    "taylor": Method(taylor, needs_gradients=True),
}
