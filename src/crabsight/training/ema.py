"""An exponential moving average (EMA) of the weights. It is the network that is validated and kept."""

import copy
import math

import torch

from crabsight.models.network import Network


class Ema:
    def __init__(self, network: Network, schedule: str) -> None:
        self.network, self._schedule = copy.deepcopy(network).eval(), schedule
        self._current, self._averaged = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (network, self.network)
        )

    def update(self, step: int) -> None:
        torch._foreach_lerp_(self._averaged, self._current, ema_alpha(self._schedule, step))


def ema_alpha(schedule: str, step: int) -> float:
    """The weight of the newest network in the average."""
    alphas = {"recent": max(0.001, 20 / (step + 20)), "yolo": 1 - 0.9999 * (1 - math.exp(-step / 2000)), "none": 1}
    return alphas[schedule]
