"""A study folder: one frozen split and one training budget, shared by every study in it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import PathLike, as_paths, require_empty, write_file
from crabsight.data.audit import load_checked
from crabsight.data.formats.coco import write_coco
from crabsight.data.labels import LabelledPhoto, class_names, keep_classes
from crabsight.data.reader import Reading
from crabsight.data.split_file import write_split_file
from crabsight.data.stratify import assign_splits, set_validation_aside
from crabsight.runs.folder import RunFolder
from crabsight.runs.photos import RunPhotos
from crabsight.studies.baselines import BASELINES
from crabsight.studies.catalogue import Arm
from crabsight.training.settings import Settings, require_positive

FORMAT_VERSION = 1
_DEFAULT_STEPS = 3000


@dataclass(frozen=True)
class StudySettings:
    """How much every run gets."""

    steps: int | None = None
    prune_steps: int | None = None
    preset: str = "default"
    classes: tuple[str, ...] = ()
    input_size: int | None = None  # of the published models; edge always chooses its own
    batch_size: int | None = None

    def __post_init__(self) -> None:
        require_positive(self, "steps", "prune_steps")
        self.for_arm(Arm("spsd"), 0)

    def for_arm(self, arm: Arm, seed: int) -> Settings:
        steps = self.steps or (_DEFAULT_STEPS if self.preset == "default" else None)
        shared = Settings("tood", steps=steps, batch_size=self.batch_size, seed=seed, classes=self.classes)
        if arm.model == "edge":  # not from the bundled model, which has seen more photos than its baselines
            return replace(shared, model="edge", start="imagenet", steps=steps or _DEFAULT_STEPS)
        model = "tood" if arm.model in BASELINES else arm.model
        chosen = {"switches": dict(arm.switches), "backbone": arm.backbone, "input_size": self.input_size}
        return replace(shared, model=model, preset=self.preset, **chosen)  # type: ignore[arg-type]


@dataclass(frozen=True)
class StudyFolder:
    path: Path
    photos: RunPhotos
    test: Sequence[LabelledPhoto]
    settings: StudySettings

    @classmethod
    def open(
        cls, path: Path, data: PathLike | Sequence[PathLike], reading: Reading, settings: StudySettings
    ) -> StudyFolder:
        """The data's own splits are kept. Without a test split, a fifth of the animals become one."""
        checked = load_checked(data, reading).only(settings.classes)
        photos = checked.photos
        if not any(photo.split == "test" for photo in photos):
            fixed = ["valid" if photo.split == "valid" else None for photo in photos]
            places = assign_splits(photos, checked.groups.names, {"train": 4, "test": 1}, fixed)
            photos = [
                replace(photo, split="test") if at == "test" else photo
                for photo, at in zip(photos, places, strict=True)
            ]
        test = [photo for photo in photos if photo.split == "test"]
        if not any(photo.objects for photo in test):
            raise CrabsightError("Too few animals to set any aside for a test. Add photos, or choose with --group-by.")
        training, validation = set_validation_aside(replace(checked, photos=photos), {})
        opened = cls(path, RunPhotos(training, validation, as_paths(data), reading), test, settings)
        opened._freeze()
        return opened

    @property
    def classes(self) -> list[str]:
        return class_names(self.photos.training)

    @property
    def held_out(self) -> list[LabelledPhoto]:
        """In the order of their ids in truth.json, from 1."""
        return [*self.photos.validation, *self.test]

    def run(self, arm: Arm, seed: int) -> RunFolder:
        return RunFolder(self.path / "runs" / f"{arm.name}_seed-{seed}")

    def _freeze(self) -> None:
        everything = replace(self.photos, validation=self.held_out).description()
        wanted = json.loads(json.dumps({**asdict(self.settings), "labels": everything["labels"]}))
        file = self.path / "study.json"
        if not file.exists():
            require_empty(self.path)
            write_file(file, json.dumps({"format_version": FORMAT_VERSION, **wanted}, indent=1))
        try:
            stored = json.loads(file.read_bytes())
            refuse_newer(stored["format_version"], FORMAT_VERSION, self.path)
        except ValueError, KeyError, TypeError:
            raise CrabsightError(f"{file}: cannot be read. Choose another --out.") from None
        if changed := [name.replace("_", " ") for name, value in wanted.items() if stored.get(name) != value]:
            raise CrabsightError(
                f"{self.path}: holds a study with other {' and '.join(changed)}. "
                "Repeat its command, or choose another --out."
            )
        # For training and scoring outside models on the same photos.
        write_split_file(self.path / "split.json", everything["split"])
        write_file(self.path / "truth.json", write_coco(keep_classes(self.held_out, self.classes), self.classes))
