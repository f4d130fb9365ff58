"""Choosing the channels to remove, for a ratio of FLOPs."""

import bisect
import math
from collections.abc import Callable

import torch
from torch import Tensor

from crabsight.models.network import Network
from crabsight.models.size import multiply_adds
from crabsight.pruning.channels import Channels

ALIGNMENT = 8  # CPU kernels work on blocks of channels, so a width between two multiples costs as much as the larger
_SMALLEST_SHARE = 0.25  # of a group; without a floor, ranking across groups can leave a layer one channel
_ROUNDS = 3
_SIDE = 64  # the share of each layer's cost does not depend on the size of the image

type Scorer = Callable[[Channels, Network], Tensor]


def cut(network: Network, ratio: float, score: Scorer, *, uniform: bool = False) -> Network:
    """A copy with at most 1 / `ratio` of the FLOPs, or the narrowest allowed. It scores afresh after each round.

    `uniform` takes the same share from every group. Otherwise the weakest channels go, wherever they are.
    """
    channels = Channels.of(network)
    dense_sizes, dense_cost = channels.sizes, sum(_costs(network).values())
    for done in range(1, _ROUNDS + 1):
        order = _removal_order(score(channels, network).detach(), channels.sizes, dense_sizes, uniform)
        kept = _fewest_removed(channels, _costs(network), order, dense_cost / ratio ** (done / _ROUNDS))
        network, channels = channels.remove(network, kept), channels.without(kept)
    return network


def highest_ratio(network: Network) -> float:
    channels, costs = Channels.of(network), _costs(network)
    order = _removal_order(torch.zeros(channels.count), channels.sizes, channels.sizes, uniform=True)
    return sum(costs.values()) / channels.cost(costs, _fewest_removed(channels, costs, order, 0))


def _removal_order(scores: Tensor, sizes: list[int], dense_sizes: list[int], uniform: bool) -> list[Tensor]:
    """Blocks of channels, first to go first. Removing any number of them leaves aligned widths above the floor."""
    blocks = []
    for group, dense_size in zip(torch.arange(len(scores)).split(sizes), dense_sizes, strict=True):
        strongest_first = group[scores[group].argsort(descending=True, stable=True)].split(ALIGNMENT)
        floor = math.ceil(_SMALLEST_SHARE * dense_size / ALIGNMENT)
        for place, block in [*enumerate(strongest_first)][floor:]:
            depth = -(place + 0.5) * ALIGNMENT / dense_size
            blocks.append((depth if uniform else float(scores[block].mean()), depth, block))
    return [block for *_, block in sorted(blocks, key=lambda entry: entry[:2])]


def _fewest_removed(channels: Channels, costs: dict[str, int], order: list[Tensor], allowed: float) -> Tensor:
    """Which channels are kept when blocks go in `order` until the cost is within `allowed`."""

    def kept_after(count: int) -> Tensor:
        kept = torch.ones(channels.count, dtype=torch.bool)
        for block in order[:count]:
            kept[block] = False
        return kept

    return kept_after(
        bisect.bisect(range(len(order)), False, key=lambda at: channels.cost(costs, kept_after(at)) <= allowed)
    )


def _costs(network: Network) -> dict[str, int]:
    counts = multiply_adds(network, _SIDE)
    return {name: counts[layer] for name, layer in network.named_modules() if layer in counts}
