"""In headless Chromium: opening a wall of 2,000 crops, and panning a 12 MP photo of 70 crabs.

usage: python benchmarks/browser_speed.py PHOTOS
"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from trays import tray

import crabsight
from crabsight.core.photos import encode_jpeg
from crabsight.surveys.files import crop_file, read_survey, save_survey
from crabsight.surveys.summary import summarised

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import Site, opened, upload

CROPS = 2000
SHOWN = "() => [...document.querySelectorAll('.wall img')].slice(0, 18).filter((own) => own.naturalWidth).length == 18"
# Each frame moves the pointer, and the time until the next frame is noted.
PAN = """async (stage) => {
  const [gaps, point] = [[], (x) => ({ pointerId: 1, clientX: x, clientY: 400 })];
  for (let step = 0, last = await new Promise(requestAnimationFrame); step < 120; step++) {
    stage.dispatchEvent(new PointerEvent("pointermove", point(500 + 200 * Math.sin(step / 10))));
    gaps.push(-last + (last = await new Promise(requestAnimationFrame)));
  }
  return gaps;
}"""


def multiply_crabs(folder: Path) -> None:
    survey = read_survey(folder)
    crabs = [survey["crabs"][at % len(survey["crabs"])] for at in range(CROPS)]
    for number, crab in enumerate(crabs[len(survey["crabs"]) :], len(survey["crabs"]) + 1):
        shutil.copy(crop_file(folder, crab["id"]), crop_file(folder, number))
    save_survey(folder, summarised(survey | {"crabs": [crab | {"id": at} for at, crab in enumerate(crabs, 1)]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    photos = crabsight.read_dataset(parser.parse_args().photos).photos[:70]
    files = [upload("tray.jpg", encode_jpeg(tray(photos, (10, 7, 4000), np.random.default_rng(0))[0]))]
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder)).start()) as site, opened(site) as page:
        survey, labelling = site.finished("surveys", files), site.finished("labellings", files)
        multiply_crabs(site.home / survey / "result")
        start = time.perf_counter()
        page.goto(f"/#survey/{survey.partition('/')[2]}")
        page.wait_for_function(SHOWN)
        print(f"{page.locator('.wall img').count()} crops: {time.perf_counter() - start:.2f} s, with loading the page")
        page.goto(f"/#label/{labelling.partition('/')[2]}")
        page.get_by_label("Zoom in").dblclick()
        page.mouse.move(500, 400)
        page.mouse.down()
        median, slow = np.percentile(page.locator(".stage").evaluate(PAN), [50, 95])
        print(f"Panning {page.locator('.mark').count()} marks: {median:.1f} ms a frame, 95th percentile {slow:.1f}")


if __name__ == "__main__":
    main()
