"""All that the shipped models learn from: real photos, composites, drawn crabs and photos without crabs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from clutter import draw_clutter, draw_rubble
from composites import WIDTH, Materials, compose
from cutouts import cut_crab, cut_things, drawn_limbs, with_body_outline
from segment import stored_masks

from crabsight.core.arrays import Pixels
from crabsight.core.geometry import areas, sides
from crabsight.core.photos import read_header, read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import read_dataset
from crabsight.runtime.model_info import ModelInfo
from crabsight.simulation.scenes import draw_scene, scatter_crabs, write_scene
from crabsight.training.data.dataset import Sample, load_samples

# There are only three known males, and their pale flaps are the hard case, so all of them train. The female with the
# fewest photos checks INT8 and the thresholds, with some of the crab-free photos.
VALIDATION_ANIMAL, CRAB_FREE_VALIDATION = "F8", slice(1, None, 8)
COMPOSITES, VALIDATION_COMPOSITES, IN_HAND, DRAWN, CLUTTERED, RUBBLE = 2400, 30, 300, 120, 150, 300
_CRAB_SHARES = {"real": 0.4, "composite": 0.56, "in-hand": 0.5, "drawn": 0.04}  # of the crabs that are drawn


@dataclass(frozen=True)
class TrainingSet:
    greencrab: Path
    nocrabs: Path
    work: Path
    in_hand: bool = False  # whether it has the scenes of small crabs in their own surroundings

    @cached_property
    def _real(self) -> list[tuple[LabelledPhoto, Path]]:
        photos = read_dataset(self.greencrab).photos
        masks = stored_masks(photos, self.work / "masks")
        return [(with_body_outline(photo, path), path) for photo, path in zip(photos, masks, strict=True)]

    def real(self, *, validation: bool = False) -> list[LabelledPhoto]:
        return [photo for photo, _ in self._real if (photo.path.parent.name == VALIDATION_ANIMAL) == validation]

    def crab_free(self, *, validation: bool = False) -> list[LabelledPhoto]:
        paths = sorted(self.nocrabs.rglob("*.jpg"))
        held_out = set(paths[CRAB_FREE_VALIDATION])
        headers = {path: read_header(path) for path in paths if (path in held_out) == validation}
        return [LabelledPhoto(path, header.width, header.height, ()) for path, header in headers.items()]

    def materials(self, *, validation: bool = False) -> Materials:
        masks, photos = dict(self._real), self.real(validation=validation)
        crabs = [cut_crab(photo, masks[photo]) for photo in photos]
        undersides = [crab for crab in crabs if crab.objects[1:]]
        males = [crab for crab in undersides if crab.objects[0].label == "male"]
        donors = [*sorted(undersides, key=lambda crab: -crab.alpha.mean())[:40], *map(drawn_limbs, range(30))]
        every_sixth, crab_free = set(sorted(self.nocrabs.rglob("*.jpg"))[::6]), self.crab_free()
        segmented = [photo for photo in crab_free if photo.path in every_sixth]
        things = [
            thing
            for photo, path in zip(segmented, stored_masks(segmented, self.work / "masks"), strict=True)
            for thing in cut_things(photo, path)
        ]
        grounds = [read_photo(photo.path).pixels for photo in crab_free[::2]] + [*filter(np.size, map(_beside, photos))]
        return Materials(crabs + undersides[::2] + males[::2], donors, things, grounds)

    def generate(self, share: slice = slice(None)) -> None:
        """Write the pictures that do not exist yet, or a `share` of them for each of several processes."""
        for name, count in (("composite", COMPOSITES), ("validation", VALIDATION_COMPOSITES), ("in-hand", IN_HAND)):
            validation = name == "validation"
            if missing := self._missing(name, range(count)[share]):
                materials = self.materials(validation=validation)
                for index, path in missing.items():
                    write_scene(
                        path, *compose(materials, np.random.default_rng([validation, index]), in_hand=name == "in-hand")
                    )
        for index, path in self._missing("drawn", range(DRAWN)[share]).items():
            rng = np.random.default_rng([1, index])
            write_scene(path, *draw_scene(scatter_crabs(index % 4, 896, 672, rng), 896, 672, rng))
        real = self.real()
        for index, path in self._missing("crab-free", range(len(real) + CLUTTERED)[share]).items():
            pixels = _beside(real[index]) if index < len(real) else np.empty(0)
            write_scene(path, pixels if pixels.size else draw_clutter(np.random.default_rng(index)), ())
        for index, path in self._missing("rubble", range(RUBBLE)[share]).items():
            write_scene(path, draw_rubble(np.random.default_rng(index)), ())

    def _missing(self, name: str, indices: range) -> dict[int, Path]:
        paths = {index: self.work / name / f"{index:04d}.jpg" for index in indices}
        return {index: path for index, path in paths.items() if not path.with_suffix(".json").exists()}

    @cached_property
    def groups(self) -> dict[str, Sequence[LabelledPhoto]]:
        names = ["composite", "drawn", "crab-free", "rubble", *(["in-hand"] if self.in_hand else [])]
        generated = {name: read_dataset(self.work / name).photos for name in names}
        return {"real": self.real(), **generated, "nocrabs": self.crab_free()}

    @property
    def photos(self) -> list[LabelledPhoto]:
        return [photo for group in self.groups.values() for photo in group]

    @property
    def validation(self) -> list[LabelledPhoto]:
        return [*self.real(validation=True), *read_dataset(self.work / "validation").photos]

    @contextmanager
    def samples(
        self,
        info: ModelInfo,
        mistakes: Path | None = None,
        *,
        sharp_first: bool = False,
        least_size: float = 0,
        real_weight: float = 1,
    ) -> Iterator[list[Sample]]:
        """`mistakes` lists hard negatives. `sharp_first` favours crabs with enough pixels to fill a reader's crop.

        Scenes of crabs under `least_size` of their width are seldom drawn. `real_weight` favours real photos.
        """
        weights = []
        for name, group in self.groups.items():
            counts = np.array([len(photo.objects) for photo in group])
            sizes = np.array([np.median(sides(photo.truth.boxes)) if photo.objects else 0 for photo in group])
            own = np.minimum(1, sizes / 90) ** 2 / counts.clip(1) ** 0.3 if sharp_first else 1 / counts.clip(1)
            own = own * np.where(sizes < least_size * WIDTH, 0.25, 1)
            share = _CRAB_SHARES.get(name, 0) * (real_weight if name == "real" else 1)
            weights += (share * own / max(own @ counts, 1e-9)).tolist()
        boxes = json.loads(mistakes.read_text()) if mistakes else {}
        with (
            TemporaryDirectory(dir=self.work) as folder,
            load_samples(self.photos, info, Path(folder, "photos")) as samples,
        ):
            yield [
                replace(
                    sample,
                    weight=weight,
                    hard_negatives=np.reshape(boxes.get(str(photo.path), []), (-1, 4))
                    * sample.pixels.shape[1]
                    / photo.width,
                )
                for sample, photo, weight in zip(samples, self.photos, weights, strict=True)
            ]


def _beside(photo: LabelledPhoto) -> Pixels:
    """The largest strip of the photo that is clear of the body and most of its legs, if that is wide enough."""
    boxes = photo.truth.boxes
    margin = 0.35 * sides(boxes).max()
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0) - margin, boxes[:, 2:].max(axis=0) + margin
    width, height = photo.width, photo.height
    strips = np.array([[0, 0, left, height], [right, 0, width, height], [0, 0, width, top], [0, bottom, width, height]])
    x0, y0, x1, y1 = strips[areas(strips).argmax()].astype(int).tolist()
    return read_photo(photo.path).pixels[y0:y1, x0:x1] if min(x1 - x0, y1 - y0) >= 220 else np.empty(0)
