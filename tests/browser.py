"""The page in headless Chromium. With CRABSIGHT_SCREENSHOTS set to a folder, each view is also photographed."""

import os
import re
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import httpx
import numpy as np
from peers import crabsight_process, eventually, free_port, program
from playwright.sync_api import expect, sync_playwright

from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene

MARKUP = "<img src=x onerror=alert(1)>"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
TRAY = 1280, 960
PLACES = [(170 + 313 * column, 170 + 310 * row) for row, column in product(range(3), range(4))]
expect.set_options(timeout=90_000)


class Site:
    """A server that can be killed, and started again on the same port and home."""

    def __init__(self, folder, *, with_torch=True):
        self.home, self.port, self._stack = folder / "home", free_port(), ExitStack()
        self.address, self._environment = f"http://127.0.0.1:{self.port}/", dict(os.environ)
        self.api = httpx.Client(base_url=f"{self.address}api", trust_env=False, timeout=90)
        if not with_torch:
            write_file(folder / "sitecustomize.py", "import sys; sys.modules['torch'] = None")
            self._environment["PYTHONPATH"] = str(folder)

    def start(self):
        arguments = "serve", "--port", self.port, "--home", self.home
        self._stack.enter_context(crabsight_process(*arguments, port=self.port, env=self._environment))
        eventually(lambda: self.api.get("about").is_success)
        return self

    def close(self):
        self._stack.close()

    def finished(self, kind, files, **options):
        """The path of a job that has run on `files`."""
        path = f"{kind}/{self.api.post(kind, json=options).json()['id']}"
        for file in files:
            self.api.put(f"{path}/files", params={"name": file["name"]}, content=file["buffer"]).raise_for_status()
        self.api.post(f"{path}/start")
        eventually(lambda: self.api.get(path).json()["state"] == "done", 120)
        return path


@contextmanager
def opened(site, locale="en-GB", viewport=DESKTOP):
    """It fails on a script's error, on a request to anywhere else, and on users' text that became markup."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=quiet) as browser,
    ):
        context = browser.new_context(base_url=site.address, locale=locale, viewport=viewport, has_touch=True)
        page, faults = context.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda own: own.url.startswith((site.address, "blob:", "data:")) or faults.append(own.url))
        try:
            yield page
        finally:
            assert faults == []
        assert page.locator("img[src=x]").count() == 0


def english_in(page):
    return re.findall(r"[A-Za-z]{2,} [a-z]{2,}\b.*", page.locator("body").inner_text().replace(MARKUP, ""))


def check_layouts(page, name):
    """In both languages, at both sizes, nothing sticks out sideways, and the Chinese holds no English."""
    size = page.viewport_size
    for _ in range(2):
        page.locator("#language").dispatch_event("click")
        language = page.locator("html").get_attribute("lang")
        assert language == "en" or english_in(page) == []
        for viewport in (PHONE, DESKTOP):
            page.set_viewport_size(viewport)
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
            if folder := os.environ.get("CRABSIGHT_SCREENSHOTS"):
                page.wait_for_timeout(300)
                page.screenshot(path=Path(folder, f"{name}-{language}-{viewport['width']}.png"))
    page.set_viewport_size(size)


def on_screen(page, point, size=TRAY):
    """Where a point of the photo in the viewer is."""
    page.locator(".stage").scroll_into_view_if_needed()
    box = page.locator(".stage svg").bounding_box()
    return box["x"] + point[0] * box["width"] / size[0], box["y"] + point[1] * box["height"] / size[1]


def upload(name, content):
    return {"name": name, "mimeType": "image/jpeg", "buffer": content}


def tray(maturities, seed, name="image.jpg"):
    """A photo of females, one at each of the first `PLACES`. A maturity of None is an adult's."""
    rng = np.random.default_rng(seed)
    crabs = [
        DrawnCrab(x, y, rng.uniform(115, 130), rng.uniform(0, 360), "female", seed=20 * seed + at, maturity=maturity)
        for at, ((x, y), maturity) in enumerate(zip(PLACES, maturities, strict=False))
    ]
    return upload(name, encode_jpeg(draw_scene(crabs, *TRAY, np.random.default_rng(0))[0]))
