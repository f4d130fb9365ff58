"""How well grouping keeps altered copies of a photo together when names tell nothing.

usage: python benchmarks/copies.py PHOTOS    (one sub-folder for each animal)
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from crabsight.data.audit import audit


def altered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Flipped, turned by any angle into the same or a larger frame, and up to 20 % brighter or darker."""
    for flip in (ImageOps.flip, ImageOps.mirror):
        image = flip(image) if rng.random() < 0.5 else image
    image = ImageEnhance.Brightness(image).enhance(rng.choice([0.8, 1.2, rng.uniform(0.8, 1.2)]))
    fill = (int(rng.choice([0, 0, 114, 255])),) * 3
    return image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, expand=rng.random() < 0.5, fillcolor=fill)


def write_families(photos: list[Path], folder: Path, rng: np.random.Generator) -> dict[str, Path]:
    """Each photo and three copies under random names, with empty labels. Returns the original of each name."""
    originals = {}
    for photo in photos:
        with Image.open(photo) as image:
            for version in (image, *(altered(image, rng) for _ in range(3))):
                path = folder / f"{rng.bytes(8).hex()}.jpg"
                version.save(path, quality=70)
                path.with_suffix(".txt").touch()
                originals[path.name] = photo
    return originals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(arguments.seed)
        originals = write_families(sorted(arguments.photos.rglob("*.jpg")), Path(folder), rng)
        checked = audit(folder)
    groups_of_family, animals_of_group = defaultdict(set), defaultdict(set)
    for photo, group in zip(checked.photos, checked.groups.names, strict=True):
        groups_of_family[originals[photo.name]].add(group)
        animals_of_group[group].add(originals[photo.name].parent)
    whole = sum(len(groups) == 1 for groups in groups_of_family.values())
    mixed = sum(len(animals) > 1 for animals in animals_of_group.values())
    print(f"{whole} of {len(groups_of_family)} families stay whole ({whole / len(groups_of_family):.1%})")
    print(f"{mixed} of {len(animals_of_group)} groups mix animals ({mixed / len(animals_of_group):.1%})")


if __name__ == "__main__":
    main()
