"""Narrow a layer without training: keep the channels that best explain the rest, and refit the layer that reads them.

This is the channel pruning of He, Zhang and Sun (2017), with greedy selection in place of their LASSO.
"""

from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.nn import functional as F

from crabsight.models.size import keep_channels


@torch.no_grad()
def narrow(
    network: nn.Module, makers: Sequence[str], reader: str, norm: str, width: int, show: Callable[[], object]
) -> float:
    """Cut the layers `makers` to `width` channels, for the images that `show` runs through the network.

    `norm` is the batch norm after `reader`. Returns the share of its variance that is lost.
    """
    layer, seen = network.get_submodule(reader), []
    hook = layer.register_forward_hook(lambda _, inputs, output: seen.append((inputs[0].clone(), output.clone())))
    show()
    hook.remove()
    ((inputs, outputs),) = seen
    patches = F.unfold(inputs, layer.kernel_size, padding=layer.padding, stride=layer.stride)
    x, y = (tensor.transpose(0, 1).flatten(1).double() for tensor in (patches, outputs))  # (features, places)
    x_mean, y_mean = x.mean(1), y.mean(1)
    x, y = x - x_mean[:, None], y - y_mean[:, None]
    gram, cross = x @ x.T, x @ y.T
    gram += 1e-4 * gram.diagonal().mean() * torch.eye(len(gram))
    importance = (network.get_submodule(norm).weight / y.std(1).clamp(min=1e-6)).square()  # of each output

    kept, taps = [*range(layer.in_channels)], torch.arange(len(gram)).view(layer.in_channels, -1)
    while True:
        rows = taps[kept].flatten()
        inverse = gram[rows][:, rows].inverse()
        weights = inverse @ cross[rows]
        if len(kept) == width:
            break
        # What the squared error grows by if a channel goes and the others make up for it.
        blocks = torch.arange(len(rows)).view(len(kept), -1)
        own = inverse[blocks[:, :, None], blocks[:, None]]
        costs = (weights[blocks] * torch.linalg.solve(own, weights[blocks])).sum(1) @ importance
        del kept[costs.argmin()]

    for name in makers:
        keep_channels(network.get_submodule(name), torch.tensor(kept))
    keep_channels(layer, torch.arange(layer.out_channels), torch.tensor(kept))
    layer.weight.copy_(weights.T.reshape(layer.weight.shape))
    network.get_submodule(norm).running_mean += (x_mean[rows] @ weights - y_mean).float()
    return float((y - weights.T @ x[rows]).square().sum(1) @ importance / (y.square().sum(1) @ importance))
