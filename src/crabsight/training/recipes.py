"""How each model family is trained: by default, and as its paper did."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from crabsight.training import photometric
from crabsight.training.views import Augmentation


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    start: str  # the weights to begin from
    batch_size: int = 8
    batches_a_step: int = 1
    optimiser: Literal["adamw", "sgd", "nesterov"] = "adamw"
    momentum: float = 0.9
    weight_decay: float = 0.05  # on kernels and matrices only
    pretrained_pace: float = 0.3  # of the learning rate: faster, and a backbone forgets what it came with
    max_gradient_norm: float = 5
    schedule: Literal["linear", "cosine", "drops"] = "linear"
    warm_up_steps: int = 60
    yolo_warm_up: bool = False  # meanwhile the biases' rate falls from 0.1, and momentum rises from 0.8
    averaging: Literal["recent", "yolo", "none"] = "recent"
    augmentation: Augmentation = field(default_factory=Augmentation)
    input_size: int | None = None  # by default, from the objects
    # A paper's length. With neither, the clock sets it.
    steps: int | None = None
    views_a_photo: int | None = None

    def rate(self, step: int, fraction: float) -> float:
        """The learning rate, when `fraction` of the run is done."""
        decay = {
            "linear": min(1, (1.01 - fraction) / 0.7),
            "cosine": 0.01 + 0.99 * (1 + math.cos(math.pi * fraction)) / 2,
            "drops": 0.1 ** ((fraction >= 8 / 12) + (fraction >= 11 / 12)),
        }
        return self.learning_rate * min((step + 1) / self.warm_up_steps, decay[self.schedule])

    def newest_share(self, step: int) -> float:
        """The weight of the network after `step` in the running average."""
        shares = {"recent": max(0.001, 20 / (step + 20)), "yolo": 1 - 0.9999 * (1 - math.exp(-step / 2000)), "none": 1}
        return shares[self.averaging]


_SPSD_PAPER = Recipe(
    learning_rate=0.01,
    start="scratch",
    batch_size=16,
    batches_a_step=4,
    optimiser="nesterov",
    momentum=0.937,
    weight_decay=0.0005,
    max_gradient_norm=math.inf,
    schedule="cosine",
    warm_up_steps=250,
    yolo_warm_up=True,
    averaging="yolo",
    augmentation=Augmentation(
        scales=(0.5, 1.5),
        mosaic=1,
        mosaic_until=1,
        nine_views=0.2,
        mix_up=0.05,
        paste_in=0.05,
        changes=(
            (photometric.shift_hue_and_saturation, 1),
            (photometric.relight, 1),
            (photometric.add_gaussian_noise, 0.12),
            (photometric.add_impulse_noise, 0.12),
        ),
    ),
    input_size=640,
    views_a_photo=300 * 4,  # 300 epochs over four versions of each photo
)
_RTNET_PAPER = Recipe(
    learning_rate=0.01,
    start="imagenet",
    batch_size=16,
    optimiser="sgd",
    weight_decay=0.0001,
    pretrained_pace=1,
    max_gradient_norm=math.inf,
    schedule="drops",
    warm_up_steps=500,
    averaging="none",
    augmentation=Augmentation(scales=(0.75, 1.25), mosaic=0, changes=((photometric.relight, 0.8),)),
    input_size=1056,  # TOOD shows a 4:3 photo at 1067x800
    steps=5000,
)
_EDGE = Recipe(learning_rate=0.004, start="bundled")
RECIPES = {
    "edge": {"default": _EDGE},
    "yolo": {"default": replace(_EDGE, learning_rate=0.003, start="scratch"), "paper": _SPSD_PAPER},
    "tood": {"default": replace(_EDGE, learning_rate=0.0002, start="imagenet"), "paper": _RTNET_PAPER},
}
