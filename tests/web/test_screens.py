import io
import json
import re
import time
from datetime import datetime

import pytest
from browser import MARKUP, check_layouts, upload
from PIL import Image
from playwright.sync_api import expect

from crabsight.core.files import write_file


def test_trying_the_sample_and_own_photos(page, drawn):
    page.goto("/#inspect")
    page.get_by_text("Try a sample").click()
    expect(page.locator(".mark text")).to_have_count(4)
    check_layouts(page, "inspect")
    Image.open(drawn[2].path).save(webp := io.BytesIO(), "WEBP", quality=95)
    page.locator("input[multiple]").set_input_files(
        [upload("broken.jpg", b"x"), upload(f"{MARKUP}.jpg", webp.getvalue())]
    )
    expect(page.locator("#messages")).to_contain_text("broken.jpg cannot be read")
    page.get_by_label("Close").click()
    expect(page.locator(".thumbnails img")).to_have_count(2)
    page.locator("[name=model]").select_option("bundled")
    expect(page.locator(".mark")).to_have_count(len(drawn[2].objects))
    width = page.locator(".stage svg").bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert page.locator(".stage svg").bounding_box()["width"] == pytest.approx(1.6 * width, abs=1)
    page.locator("input[type=range]").fill("1")
    expect(page.locator(".mark")).to_have_count(0)


def test_the_operators_screen(page, site):
    page.goto("/#line")
    page.get_by_role("button", name="Try a drawn belt").click()
    expect(page.locator("#state")).to_have_text("Running")
    expect(page.locator(".strip img").nth(3)).to_be_visible()
    expect(page.locator(".lamp.good")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollHeight") <= 800
    check_layouts(page, "line")
    page.locator("[name=until]").fill("2001-01-01T00:00")
    expect(page.locator(".strip button")).to_have_count(0)
    page.locator("[name=until]").fill(f"{datetime.now():%Y-%m-%dT%H:%M}")
    page.locator(".strip button:enabled").last.click()
    expect(page.locator(".caption")).to_contain_text(re.compile("#1 .*delivered"))
    page.get_by_text("Back to live").click()

    status = site.api.get("line").json()
    page.get_by_role("button", name="Stop the drawn belt").click()
    expect(page.locator("#state")).to_contain_text("No line")
    for state, age, words in (("camera fault", -600, "no picture"), ("running", 60, "stopped answering at")):
        write_file(site.home / "line/status.json", json.dumps(status | {"state": state, "written": time.time() - age}))
        expect(page.locator("#state.fault")).to_contain_text(words)
    expect(page.locator(".live")).to_have_text("No live picture")
    check_layouts(page, "fault")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#state")).to_contain_text("No line")
