"""One optimisation step, and all the state that the next one depends on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr
from crabsight.models.families import FAMILIES
from crabsight.models.losses.aligner import aligner_loss
from crabsight.models.losses.edge import edge_loss
from crabsight.models.losses.inputs import Loss
from crabsight.models.network import Network, Stage
from crabsight.models.recipes import Recipe
from crabsight.runs.weights import Model
from crabsight.training import distributed
from crabsight.training.data.augment import Batch
from crabsight.training.data.loader import loss_inputs
from crabsight.training.ema import Ema
from crabsight.training.hardware import has_fast_bfloat16
from crabsight.training.muon import Muon
from crabsight.training.scheduler import apply_schedule
from crabsight.training.settings import Settings

_MAX_FAILURES = 10  # steps in a row without a finite loss


class _Stages(nn.Module):
    """One `forward` for all stages of a cascade, because DDP follows only that."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, stage: Stage) -> tuple[Tensor, ...]:
        return self.network.stage(stage)(images)


class Trainer:
    """Trains the network of `model` in place, with its family's loss unless `losses` are given."""

    def __init__(self, model: Model, settings: Settings, device: torch.device, losses: Sequence[Loss] = ()) -> None:
        self._info, self._device, self._recipe = model.info, device, settings.recipe
        self._network = network = model.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._losses = losses or [FAMILIES[network.config.family].loss]
        self._ema = Ema(network, self._recipe.ema)
        self.ema_model = replace(model, network=self._ema.network)
        network.train().requires_grad_(True)
        pretrained = settings.origin != "scratch"
        if pretrained and "pruned" not in model.info.trained_on:  # pruning changes every layer, so all must learn
            network.freeze()
        self._forward = distributed.wrap_ddp(_Stages(network))
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimizer = _optimizer(network, set(network.pretrained_parameters() if pretrained else ()), self._recipe)
        self.bfloat16 = settings.mixed_precision and has_fast_bfloat16(device)
        self._statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._counters = [buffer for buffer in network.buffers() if not buffer.is_floating_point()]
        self._failures = 0

    def step(self, batches: Sequence[Batch], step: int, fraction: float) -> dict[str, float] | None:
        """Learn from `batches` and return their mean losses. If one is not finite, change nothing and return None."""
        before = [torch._foreach_mul(buffers, 1) if buffers else () for buffers in (self._statistics, self._counters)]
        self._optimizer.zero_grad()
        try:
            named = [self._backward(batch, fraction) for batch in batches]
        except torch.OutOfMemoryError:
            raise CrabsightError(
                tr("The GPU's memory is full. Train with a smaller --batch-size or --input-size.")
            ) from None
        names = list(dict.fromkeys(name for terms in named for name in terms))
        means = [torch.stack([terms[name] for terms in named if name in terms]).mean() for name in names]
        losses = distributed.all_reduce_mean(torch.stack(means))
        norm = nn.utils.clip_grad_norm_(self._parameters, self._recipe.max_gradient_norm, foreach=True)
        values = torch.cat([losses, norm[None]]).tolist()  # the step's only wait for a GPU
        if not np.isfinite(values).all():
            for buffer, old in zip([*self._statistics, *self._counters], [*before[0], *before[1]], strict=True):
                buffer.copy_(old)  # the forward pass has already let the NaN into batch norm
            self._failures += 1
            if self._failures == _MAX_FAILURES:
                raise CrabsightError(
                    tr(
                        "The loss was not finite {count} steps running; the last good checkpoint is untouched."
                        " Train into a new folder with a lower --learning-rate, or with --no-mixed-precision.",
                        count=_MAX_FAILURES,
                    )
                )
            return None
        self._failures = 0
        apply_schedule(self._optimizer, self._recipe, step, fraction)
        self._optimizer.step()
        self._ema.update(step)
        return dict(zip(names, values, strict=False))

    def _backward(self, batch: Batch, fraction: float) -> dict[str, Tensor]:
        inputs = loss_inputs(self._network, self._info, fraction, batch)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.bfloat16):
            outputs = self._forward(inputs.images, batch.stage)
        if batch.stage == "aligner":
            losses = aligner_loss(inputs, *outputs)
        elif batch.stage == "proposer":
            losses = {"proposals": torch.stack([*edge_loss(inputs, *outputs).values()]).sum()}
        else:
            losses = {name: value for loss in self._losses for name, value in loss(inputs, *outputs).items()}
        torch.stack(list(losses.values())).sum().backward()
        return {name: value.detach() for name, value in losses.items()}

    def state_dict(self) -> dict[str, Tensor]:
        parts = {"network": self._network.state_dict(), "average": self._ema.network.state_dict()}
        parts |= {str(index): moments for index, moments in self._optimizer.state_dict()["state"].items()}
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self._network.load_state_dict(parts.pop("network"))
        self._ema.network.load_state_dict(parts.pop("average"))
        # The fused optimizer walks raw memory, so each moment must be laid out as its parameter is.
        ordered = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        moments = {
            int(index): {
                name: torch.empty_like(ordered[int(index)]).copy_(tensor) if tensor.ndim else tensor
                for name, tensor in tensors.items()
            }
            for index, tensors in parts.items()
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})


def _optimizer(network: nn.Module, pretrained: set[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    kinds = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            kinds[
                name.endswith("weight") and parameter.ndim > 1, name.endswith("bias"), parameter in pretrained
            ].append(parameter)
    groups = [
        {
            "params": parameters,
            "weight_decay": recipe.weight_decay * decays,
            "biases": biases,
            "lr_scale": recipe.backbone_lr_scale if in_backbone else 1,
        }
        for (decays, biases, in_backbone), parameters in kinds.items()
    ]
    if recipe.optimizer in {"adamw", "muon"}:
        return (Muon if recipe.optimizer == "muon" else torch.optim.AdamW)(
            groups, betas=(recipe.momentum, 0.99), fused=True
        )
    return torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.optimizer == "nesterov")
