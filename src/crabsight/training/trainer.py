"""One optimisation step, and all the state that the next one depends on."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from crabsight.core.errors import CrabsightError
from crabsight.training import team
from crabsight.training.hardware import has_fast_bfloat16
from crabsight.training.losses import LOSSES, Loss
from crabsight.training.losses.lesson import Lesson
from crabsight.training.recipes import Recipe
from crabsight.training.settings import Settings
from crabsight.training.views import Batch
from crabsight.training.weights import Model

_MAX_FAILURES = 10  # steps in a row without a finite loss


class Trainer:
    """Trains the network of `model` in place, with its family's loss unless `losses` are given."""

    def __init__(self, model: Model, settings: Settings, device: torch.device, losses: Sequence[Loss] = ()) -> None:
        self._info, self._device, self._recipe = model.info, device, settings.recipe
        self._network = network = model.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._losses = losses or [LOSSES[network.config.family]]
        self.average = replace(model, network=copy.deepcopy(network).eval())  # the one that is validated and kept
        network.train().requires_grad_(True)
        pretrained = settings.origin != "scratch"
        if pretrained and "pruned" not in model.info.trained_on:  # pruning changes every layer, so all must learn
            network.freeze()
        self._forward = team.in_step(network)
        self._parameters = [one for one in network.parameters() if one.requires_grad]
        self._optimiser = _optimiser(network, set(network.pretrained_parameters() if pretrained else ()), self._recipe)
        self.bfloat16 = settings.mixed_precision and has_fast_bfloat16(device)
        self._current, self._averaged = (
            [one for one in net.state_dict().values() if one.is_floating_point()]
            for net in (network, self.average.network)
        )
        self._statistics = [one for one in network.buffers() if one.is_floating_point()]
        self._counters = [one for one in network.buffers() if not one.is_floating_point()]
        self._failures = 0

    def step(self, batches: Sequence[Batch], step: int, fraction: float) -> dict[str, float] | None:
        """Learn from `batches` and return their mean losses. If one is not finite, change nothing and return None."""
        before = [torch._foreach_mul(buffers, 1) if buffers else () for buffers in (self._statistics, self._counters)]
        self._optimiser.zero_grad()
        try:
            named = [self._backward(batch, fraction) for batch in batches]
        except torch.OutOfMemoryError:
            raise CrabsightError(
                "The GPU's memory is full. Train with a smaller --batch-size or --input-size."
            ) from None
        losses = team.mean(torch.stack([torch.stack(list(one.values())) for one in named]).mean(0))
        norm = nn.utils.clip_grad_norm_(self._parameters, self._recipe.max_gradient_norm, foreach=True)
        values = torch.cat([losses, norm[None]]).tolist()  # the step's only wait for a GPU
        if not np.isfinite(values).all():
            for buffer, old in zip([*self._statistics, *self._counters], [*before[0], *before[1]], strict=True):
                buffer.copy_(old)  # the forward pass has already let the NaN into batch norm
            self._failures += 1
            if self._failures == _MAX_FAILURES:
                raise CrabsightError(
                    f"The loss was not finite {_MAX_FAILURES} steps running; the last good checkpoint is untouched. "
                    "Train into a new folder with a lower --learning-rate, or with --no-mixed-precision."
                )
            return None
        self._failures = 0
        self._set_rates(step, fraction)
        self._optimiser.step()
        torch._foreach_lerp_(self._averaged, self._current, self._recipe.newest_share(step))
        return dict(zip(named[0], values, strict=False))

    def _backward(self, batch: Batch, fraction: float) -> dict[str, Tensor]:
        lesson = Lesson.of(self._network, self._info, fraction, *batch)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.bfloat16):
            outputs = self._forward(lesson.images)
        losses = {name: value for loss in self._losses for name, value in loss(lesson, *outputs).items()}
        torch.stack(list(losses.values())).sum().backward()
        return {name: value.detach() for name, value in losses.items()}

    def _set_rates(self, step: int, fraction: float) -> None:
        recipe = self._recipe
        cold = max(0, 1 - (step + 1) / recipe.warm_up_steps)
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.rate(step, fraction) * group["pace"]
            if recipe.yolo_warm_up:
                group["lr"] += 0.1 * cold * group["biases"]
                group["momentum"] = recipe.momentum + cold * (0.8 - recipe.momentum)

    def state(self) -> dict[str, Tensor]:
        parts = {"network": self._network.state_dict(), "average": self.average.network.state_dict()}
        parts |= {str(index): moments for index, moments in self._optimiser.state_dict()["state"].items()}
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self._network.load_state_dict(parts.pop("network"))
        self.average.network.load_state_dict(parts.pop("average"))
        # The fused optimiser walks raw memory, so each moment must be laid out as its parameter is.
        ordered = [one for group in self._optimiser.param_groups for one in group["params"]]
        moments = {
            int(index): {
                name: torch.empty_like(ordered[int(index)]).copy_(tensor) if tensor.ndim else tensor
                for name, tensor in tensors.items()
            }
            for index, tensors in parts.items()
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def _optimiser(network: nn.Module, pretrained: set[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    kinds = defaultdict(list)
    for name, one in network.named_parameters():
        if one.requires_grad:
            kinds[name.endswith("weight") and one.ndim > 1, name.endswith("bias"), one in pretrained].append(one)
    groups = [
        {
            "params": parameters,
            "weight_decay": recipe.weight_decay * decays,
            "biases": biases,
            "pace": recipe.pretrained_pace if gentle else 1,
        }
        for (decays, biases, gentle), parameters in kinds.items()
    ]
    if recipe.optimiser == "adamw":
        return torch.optim.AdamW(groups, betas=(recipe.momentum, 0.99), fused=True)
    return torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.optimiser == "nesterov")
