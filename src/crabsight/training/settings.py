"""What a user can choose about training."""

from dataclasses import dataclass, field

from crabsight.core.errors import CrabsightError
from crabsight.runtime.preprocess import SIZE_STEP

DEFAULT_MINUTES = 30.0
FAMILIES = ("edge",)


@dataclass(frozen=True)
class Settings:
    model: str = "edge"
    start: str | None = None  # "bundled", "imagenet", "scratch" or a run folder; by default the first that fits
    minutes: float | None = None  # for the whole command; 30 unless `steps` is given
    steps: int | None = None  # given alone, it takes the clock out of the schedule, which makes a run repeatable
    seed: int = 0
    classes: tuple[str, ...] = ()  # all, if empty
    roles: dict[str, str] = field(default_factory=dict)  # such as {"A": "body,female"}
    input_size: int | None = None  # by default, from the sizes of the objects
    backbone: str | None = None  # a timm name
    backbone_file: str | None = None  # its ImageNet weights as safetensors, in place of a download
    batch_size: int = 8
    learning_rate: float = 0.004
    mixed_precision: bool = True  # bfloat16, on hardware that has it

    def __post_init__(self) -> None:
        if self.model not in FAMILIES:
            raise CrabsightError(f"There is no model {self.model!r}. Choose from: {', '.join(FAMILIES)}.")
        for name in ("minutes", "steps", "batch_size", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < 1e9:
                raise CrabsightError(f"--{name.replace('_', '-')} is {value}. Give a number above 0.")
        if not 0 <= self.seed < 2**63:
            raise CrabsightError(f"--seed is {self.seed}. Give a whole number from 0 up.")
        if self.input_size is not None and (self.input_size % SIZE_STEP or not 128 <= self.input_size <= 2048):
            raise CrabsightError(f"--input-size is {self.input_size}. Give a multiple of {SIZE_STEP} from 128 to 2048.")
        if (self.backbone or self.backbone_file) and self.start not in {None, "imagenet", "scratch"}:
            raise CrabsightError(f"--from {self.start} brings its own backbone. Use --from imagenet with another one.")

    @property
    def origin(self) -> str:
        return self.start or ("imagenet" if self.backbone or self.backbone_file else "bundled")

    @property
    def seconds(self) -> float | None:
        return None if self.steps and not self.minutes else 60 * (self.minutes or DEFAULT_MINUTES)
