"""What a user can choose about training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from crabsight.core.errors import CrabsightError
from crabsight.models.families import FAMILIES, configure
from crabsight.models.network import Config
from crabsight.models.recipes import Recipe
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.model_info import SHIPPED_RUNS

DEFAULT_MINUTES = 30.0
FRESH_STARTS = ("imagenet", "scratch")
_STEPS_A_PHOTO, _FEWEST_STEPS = 100, 3000  # a few photos have taught all they can long before 30 minutes


@dataclass(frozen=True)
class Settings:
    model: str | None = None  # by default that of the run it starts from, or else edge
    switches: dict[str, str] = field(default_factory=dict)  # such as {"simam": "off"}
    preset: str = "default"  # or "paper"
    start: str | None = None  # "bundled", "spsd", "imagenet", "scratch" or a run folder; by default the recipe's
    minutes: float | None = None  # for the whole command; 30 unless `steps` or the preset gives a length
    steps: int | None = None  # given alone, it takes the clock out of the schedule, which makes a run repeatable
    seed: int = 0
    classes: tuple[str, ...] = ()  # all, if empty
    roles: dict[str, str] = field(default_factory=dict)  # such as {"A": "body,female"}
    input_size: int | None = None  # by default, from the sizes of the objects
    backbone: str | None = None  # a timm name
    backbone_file: str | None = None  # its ImageNet weights as safetensors, in place of a download
    batch_size: int | None = None  # this and the next are by default the recipe's
    learning_rate: float | None = None
    mixed_precision: bool = True  # bfloat16, on hardware that has it
    # These four replace those of the recipe's `Augmentation`.
    flip: bool | None = None
    rotation: float | None = None
    scale: Sequence[float] | None = None
    colour: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "minutes", "steps", "batch_size", "learning_rate")
        if not 0 <= self.seed < 2**63:
            raise CrabsightError(f"--seed is {self.seed}. Give a whole number from 0 up.")
        if self.rotation is not None and not 0 <= self.rotation <= 180:
            raise CrabsightError(f"--rotation is {self.rotation}. Give degrees from 0 to 180.")
        if self.scale is not None and not (len(self.scale) == 2 and 0.1 <= self.scale[0] <= self.scale[1] <= 10):
            raise CrabsightError("--scale needs the least and the greatest zoom, from 0.1 to 10, such as 0.8,1.2.")
        if self.colour is not None and not 0 <= self.colour <= 1:
            raise CrabsightError(f"--colour is {self.colour}. Give a strength from 0 to 1.")
        if "general" in {self.start, self.model} and not Path(self.start or "general").is_dir():
            raise CrabsightError("general is frozen, and cannot be trained. Leave it out, to start from bundled.")
        family, fresh = self.config.family, self.origin in FRESH_STARTS
        step = self.config.size_step
        if self.input_size is not None and (self.input_size % step or not 128 <= self.input_size <= 2048):
            raise CrabsightError(f"--input-size is {self.input_size}. Give a multiple of {step} from 128 to 2048.")
        if (self.backbone or self.backbone_file or self.switches) and not fresh:
            raise CrabsightError(f"--from {self.origin} brings its own layers. To change them, start afresh.")
        if not self.config.backbone and (self.backbone or self.origin == "imagenet"):
            raise CrabsightError(f"{self.model} has no ImageNet backbone. Use --from scratch, or an earlier run.")
        if self.model and self.model != self.model_name:
            raise CrabsightError(
                f"--from {self.origin} is {self.model_name}, not {self.model}. Leave out --model or --from."
            )
        if self.preset not in FAMILIES[family].recipes:
            raise CrabsightError(
                f"{self.model_name} has no preset {self.preset!r}. Choose from: {', '.join(FAMILIES[family].recipes)}."
            )

    @property
    def origin(self) -> str:
        if self.start or self.backbone or self.backbone_file:
            return self.start or "imagenet"
        return FAMILIES[configure(self.model or "edge", self.switches).family].recipes["default"].start

    @cached_property
    def earlier(self) -> Model | None:
        """The trained model to start from, if any."""
        if self.origin in FRESH_STARTS:
            return None
        folder = SHIPPED_RUNS.get(self.origin, Path(self.origin))
        if not folder.is_dir():
            raise CrabsightError(
                f"--from {folder}: no such run folder. Give bundled, spsd, imagenet, scratch or a run folder."
            )
        (model := Model.load(folder / WEIGHTS_NAME)).network.fold()
        return model

    @property
    def model_name(self) -> str:
        return self.earlier.info.trained_on.get("model", "edge") if self.earlier else self.model or "edge"

    @cached_property
    def config(self) -> Config:
        if self.earlier:
            return self.earlier.network.config
        config = configure(self.model or "edge", self.switches)
        return (
            replace(config, backbone=self.backbone.removeprefix("timm/"))
            if self.backbone and config.backbone
            else config
        )

    @cached_property
    def recipe(self) -> Recipe:
        recipe = FAMILIES[self.config.family].recipes[self.preset]
        augmentation = _overridden(
            recipe.augmentation, flip=self.flip, rotation=self.rotation, scales=self.scale, colour=self.colour
        )
        chosen = {name: getattr(self, name) for name in ("input_size", "batch_size", "learning_rate", "steps")}
        return _overridden(recipe, augmentation=augmentation, **chosen)

    @property
    def seconds(self) -> float | None:
        has_length = self.recipe.steps or self.recipe.views_a_photo
        return None if has_length and not self.minutes else 60 * (self.minutes or DEFAULT_MINUTES)

    def steps_for(self, photo_count: int) -> int:
        recipe = self.recipe
        epochs = math.ceil((recipe.views_a_photo or 0) * photo_count / (recipe.batch_size * recipe.batches_a_step))
        return recipe.steps or epochs or max(_FEWEST_STEPS, _STEPS_A_PHOTO * photo_count)


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if (value := getattr(settings, name)) is not None and not 0 < value < 1e9:
            raise CrabsightError(f"--{name.replace('_', '-')} is {value}. Give a number above 0.")


def _overridden(defaults: Any, **given: Any) -> Any:
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


def as_names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
