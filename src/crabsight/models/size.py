"""How large a network is, and the widths of its layers, which pruning changes."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from crabsight.models.network import Network


def deployed_parameters(network: Network) -> int:
    """With each batch norm folded into a bias of the convolution before it. Call `fold` first."""
    norms = sum(layer.num_features for layer in network.modules() if isinstance(layer, nn.BatchNorm2d))
    return sum(parameter.numel() for parameter in network.parameters()) - norms


def output_shapes(network: Network, side: int) -> list[tuple[nn.Module, torch.Size]]:
    """Each convolution and batch norm as it runs on one image of `side` x `side`. Leaves the network in eval mode."""
    shapes: list[tuple[nn.Module, torch.Size]] = []
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [
        module.register_forward_hook(lambda layer, _, output: shapes.append((layer, output.shape))) for module in layers
    ]
    with torch.no_grad():
        network.eval()(torch.zeros(1, side, side, 3, device=network.mean.device))
    for hook in hooks:
        hook.remove()
    return shapes


def freeze_early_layers(network: Network, backbone: nn.Module) -> None:
    """The layers before stride 8 cost a third of a step, and a few hundred photos teach them nothing new."""
    own = set(backbone.modules())
    early = [layer for layer, shape in output_shapes(network, 64) if layer in own and shape[-1] >= 64 // 4]
    network.train()
    for layer in early:
        layer.eval().requires_grad_(False)


def multiply_adds(network: Network, side: int) -> dict[nn.Module, int]:
    """Of each convolution, for one image of `side` x `side`."""
    counts: Counter[nn.Module] = Counter()
    for layer, shape in output_shapes(network, side):
        if isinstance(layer, nn.Conv2d):
            counts[layer] += shape.numel() * layer.weight[0].numel()
    return counts


def gflops(network: Network, side: int) -> float:
    """Twice the multiply-adds of the convolutions, as the papers count."""
    return 2 * sum(multiply_adds(network, side).values()) / 1e9


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels == layer.out_channels


def widths(network: nn.Module) -> dict[str, list[int]]:
    """Outputs and inputs of each convolution's kernel, and the width of each batch norm."""
    layers = network.named_modules()
    return {
        name: [*module.weight.shape[:2]] for name, module in layers if isinstance(module, nn.Conv2d | nn.BatchNorm2d)
    }


def set_widths(network: nn.Module, wanted: Mapping[str, Sequence[int]]) -> None:
    """Narrow layers to `wanted`, so that the weights of a pruned network fit them."""
    for name, shape in wanted.items():
        keep_channels(network.get_submodule(name), *(torch.arange(width) for width in shape))


@torch.no_grad()
def keep_channels(layer: nn.Module, outputs: Tensor, inputs: Tensor | None = None) -> None:
    """Cut a convolution or a batch norm down to the channels at these indices."""
    depthwise = is_depthwise(layer)
    for name, tensor in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
        if tensor.ndim:
            kept = tensor[outputs][:, inputs] if inputs is not None and tensor.ndim == 4 else tensor[outputs]
            setattr(layer, name, nn.Parameter(kept.contiguous()) if isinstance(tensor, nn.Parameter) else kept)
    if isinstance(layer, nn.Conv2d):
        layer.groups = len(outputs) if depthwise else layer.groups
        layer.out_channels, layer.in_channels = len(outputs), layer.weight.shape[1] * layer.groups
    elif isinstance(layer, nn.BatchNorm2d):
        layer.num_features = len(outputs)
