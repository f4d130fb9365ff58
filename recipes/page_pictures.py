"""Draw docs/page.jpg and docs/page.zh.jpg: the page at work on crabs that the models did not train on.

usage: python recipes/page_pictures.py GREENCRAB_TEST_FOLDER WORK_FOLDER
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from readme_picture import belt_of_crabs

import crabsight
from crabsight.core.files import write_file
from crabsight.core.photos import as_photo, encode_jpeg

sys.path.append(str(REPOSITORY := Path(__file__).parents[1]) + "/tests")
from browser import PHONE, Site, opened, upload

WORDS = {"en-GB": ("page.jpg", "female", "male", "Sex"), "zh-CN": ("page.zh.jpg", "母", "公", "公母")}


def photograph(site: Site, locale: str, belt: dict, undersides: dict[str, list[dict]]) -> None:
    file, female, male, name = WORDS[locale]
    classes = [{"id": "female", "name": female}, {"id": "male", "name": male}]
    teaching = site.finished("teachings", [*undersides["female"], *undersides["male"]], name=name, classes=classes)
    labelling, survey = (site.finished(kind, [belt], name="A7") for kind in ("labellings", "surveys"))
    shots = []
    with opened(site, locale) as page:
        for view, job, ready in (
            ("teach", teaching, ".wall"),
            ("label", labelling, ".mark"),
            ("survey", survey, ".wall"),
        ):
            page.set_viewport_size(PHONE if view == "survey" else {"width": 1000, "height": 844})
            page.goto(f"/#{view}/{job.partition('/')[2]}")
            page.locator(ready).first.wait_for()
            page.wait_for_timeout(1500)
            shots.append(np.pad(as_photo(page.screenshot()).pixels, ((0, 0), (0, 12), (0, 0)), constant_values=255))
    picture = cv2.resize(np.hstack(shots)[:, :-12], None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    write_file(REPOSITORY / "docs" / file, encode_jpeg(picture, 85))


def main(folder: Path, work: Path) -> None:
    photos, belt = crabsight.read_dataset(folder).photos, upload("belt.jpg", encode_jpeg(belt_of_crabs(folder, work)))
    undersides = {
        sex: [upload(f"{sex}/{own.path.name}", own.path.read_bytes()) for own in photos if sex in own.truth.labels][:12]
        for sex in ("female", "male")
    }
    for locale in WORDS:
        with tempfile.TemporaryDirectory() as home, closing(Site(Path(home)).start()) as site:
            photograph(site, locale, belt, undersides)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
