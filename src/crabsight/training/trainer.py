"""One optimisation step, and all the state that the next one depends on."""

import copy
from collections import defaultdict
from itertools import product

import torch
from torch import Tensor

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.training.hardware import has_fast_bfloat16
from crabsight.training.loss import detection_loss
from crabsight.training.settings import Settings
from crabsight.training.start import early_layers
from crabsight.training.views import Targets
from crabsight.training.weights import Model

_WEIGHT_DECAY = 0.05
_BACKBONE_PACE = 0.3  # of the learning rate: faster, and it forgets what it came with
_MAX_GRADIENT_NORM = 5.0
_MAX_FAILURES = 10  # steps in a row without a finite loss


class Trainer:
    def __init__(self, model: Model, settings: Settings, device: torch.device) -> None:
        self._info, self._device = model.info, device
        self._network = network = model.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        frozen = [] if settings.origin == "scratch" else early_layers(network)
        self.average = Model(copy.deepcopy(network).eval(), model.info)  # the one that is validated and kept
        network.train()
        for layer in frozen:
            layer.eval().requires_grad_(False)

        self._parameters = [one for one in network.parameters() if one.requires_grad]
        pretrained = set() if settings.origin == "scratch" else set(network.backbone.parameters())
        groups = [
            {
                "params": [one for one in self._parameters if (one.ndim > 1, one in pretrained) == (decays, gentle)],
                "weight_decay": _WEIGHT_DECAY if decays else 0,
                "pace": _BACKBONE_PACE if gentle else 1,
            }
            for decays, gentle in product((True, False), repeat=2)
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self.bfloat16 = settings.mixed_precision and has_fast_bfloat16(device)
        self._current, self._averaged = (
            [one for one in net.state_dict().values() if one.is_floating_point()]
            for net in (network, self.average.network)
        )
        self._buffers = list(network.buffers())
        self._failures = 0

    def step(self, images: Array, targets: Targets, learning_rate: float, averaging: float) -> dict[str, float] | None:
        """Learn from a batch and return its losses, or change nothing and return None if they are not finite.

        `averaging` is the weight of the new state in the running average.
        """
        statistics = [one.clone() for one in self._buffers]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.bfloat16):
            logits, offsets = self._network(torch.as_tensor(images, device=self._device))
        losses = detection_loss(logits, offsets, targets, self._info, images.shape[1])
        total = torch.stack(list(losses.values())).sum()
        self._optimiser.zero_grad()
        total.backward()
        if not (total + torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)).isfinite():
            for buffer, before in zip(self._buffers, statistics, strict=True):
                buffer.copy_(before)  # the forward pass has already let the NaN into batch norm
            self._failures += 1
            if self._failures == _MAX_FAILURES:
                raise CrabsightError(
                    f"The loss was not finite {_MAX_FAILURES} steps running; the last good checkpoint is untouched. "
                    "Train into a new folder with a lower --learning-rate, or with --no-mixed-precision."
                )
            return None
        self._failures = 0
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate * group["pace"]
        self._optimiser.step()
        for averaged, current in zip(self._averaged, self._current, strict=True):
            averaged.lerp_(current, averaging)
        return {name: loss.item() for name, loss in losses.items()}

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
