"""The hyperparameters of a training run. Each family's file has its own recipes."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Augmentation:
    """What training does to a photo. From `mosaic` on, each number is a probability."""

    flip: bool = True
    rotation: float = 180  # degrees either way
    scales: tuple[float, float] = (0.5, 1.4)
    colour: float = 1  # how strongly hue, saturation and lighting change, from 0 to 1
    mosaic: float = 0.6  # of the canvases that are not crops
    mosaic_until: float = 0.9  # of the run; the rest sees whole photos, as detection will
    nine_views: float = 0  # of the mosaics; the others have four
    mix_up: float = 0  # of the mosaics, blended with another
    paste_in: float = 0  # of the mosaics, given one more object from another photo
    hue_and_saturation: float = 0.8
    lighting: float = 0.8
    glare: float = 0.25
    blur: float = 0.25
    gaussian_noise: float = 0.12
    impulse_noise: float = 0.04


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    start: str  # the weights to begin from
    batch_size: int = 8
    batches_a_step: int = 1
    optimizer: Literal["adamw", "muon", "sgd", "nesterov"] = "adamw"
    momentum: float = 0.9
    weight_decay: float = 0.05  # on kernels and matrices only
    backbone_lr_scale: float = 0.3  # of the learning rate: faster, and a backbone forgets what it came with
    max_gradient_norm: float = 5
    schedule: Literal["linear", "cosine", "drops"] = "linear"
    warmup_steps: int = 60
    yolo_warmup: bool = False  # meanwhile the biases' rate falls from 0.1, and momentum rises from 0.8
    ema: Literal["recent", "yolo", "none"] = "recent"
    augmentation: Augmentation = field(default_factory=Augmentation)
    input_size: int | None = None  # by default, from the objects
    # A paper's length. With neither, the clock sets it.
    steps: int | None = None
    views_a_photo: int | None = None
