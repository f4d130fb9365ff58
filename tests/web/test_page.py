"""The four views in headless Chromium. With CRABSIGHT_SCREENSHOTS set to a folder, each is also photographed."""

import json
import os
import re
import time
import zipfile
from pathlib import Path

import pytest
from peers import crabsight_process, free_port, program
from playwright.sync_api import expect, sync_playwright

import crabsight
from crabsight.core.files import write_file

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("home"), free_port()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright, crabsight_process("serve", "--port", port, "--home", home, port=port):
        yield (
            playwright.chromium.launch(executable_path=program("chromium"), args=quiet),
            f"http://127.0.0.1:{port}/",
            home,
        )


@pytest.fixture
def page(site):
    browser, address, _ = site
    with browser.new_context(base_url=address, locale="en-GB", viewport={"width": 1280, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith((address, "blob:", "data:")) or faults.append(request.url)
        )
        yield page
        assert (faults, page.locator("img[src=x]").count()) == ([], 0)


def check_layouts(page, name, ready):
    """In both languages, at desktop and phone width, nothing sticks out sideways."""
    for language in ("zh", "en"):
        stale = page.locator("main > *").first.element_handle()
        page.locator("#language").click()
        stale.wait_for_element_state("hidden")
        expect(page.locator(ready).first).to_be_visible()
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 844})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("CRABSIGHT_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{language}-{width}.png"), full_page=True)


def upload(name, content):
    return {"name": name, "mimeType": "image/jpeg", "buffer": content}


def test_inspect(page, drawn):
    page.goto("/")
    expect(page.get_by_text("green-crab model")).to_be_visible()
    photos = [
        upload("broken.jpg", b"x"),
        upload(f"{MARKUP}.jpg", drawn[2].path.read_bytes()),
        upload("b.jpg", drawn[0].path.read_bytes()),
    ]
    page.locator("input[multiple]").set_input_files(photos)
    expect(page.locator("#messages")).to_contain_text("broken.jpg cannot be read")
    expect(page.locator(".thumbnails img")).to_have_count(2)
    expect(page.locator(".detection")).to_have_count(len(drawn[2].objects))
    expect(page.locator(".detection path")).to_have_count(drawn[2].truth.labels.tolist().count("tail"))
    page.get_by_label("Zoom in").click()
    expect(page.locator(".picture")).to_have_attribute("viewBox", "120 90 400 300")
    page.locator("input[type=range]").fill("1")
    expect(page.locator(".detection")).to_have_count(0)
    page.locator("#messages p").click()
    check_layouts(page, "inspect", ".detection")


def test_survey(page, drawn):
    page.goto("/#survey")
    page.locator("[name=batch]").fill(MARKUP)
    page.locator("[name=limit]").fill("10")
    photos = [upload(photo.path.name, photo.path.read_bytes()) for photo in drawn[:6]]
    page.locator("input[multiple]").set_input_files([*photos, upload("notes.docx", b"x")])
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#messages")).to_contain_text("notes.docx is not a photo")
    bodies = [label for photo in drawn[:6] for label in photo.truth.labels if label != "tail"]
    expect(page.locator(".crops figure")).to_have_count(len(bodies))

    males = page.locator("#totals .figures div").filter(has_text=re.compile("^Male"))
    expect(males).to_have_text(f"Male{bodies.count('male')}")
    page.locator(".crops select").filter(has=page.locator("option[selected][value='=female']")).first.select_option(
        "=male"
    )
    expect(males).to_have_text(f"Male{bodies.count('male') + 1}")
    with page.expect_download() as download:
        page.get_by_text("Corrections for Labelme").click()
    assert {Path(name).suffix for name in zipfile.ZipFile(download.value.path()).namelist()} == {".jpg", ".json"}
    expect(page.locator("#history")).to_contain_text(MARKUP)
    page.locator("#messages p").click()
    check_layouts(page, "survey", ".crops img")

    page.locator("#language").click()
    with page.expect_download() as download:
        page.get_by_text("下载报告").click()
    assert "按独立样本处理" in download.value.path().read_text("utf-8")


def test_train(page, drawn_folder):
    page.goto("/#train")
    page.locator("[name=name]").fill("秋 2")
    page.locator("[name=minutes]").fill("0.5")
    page.locator("input[webkitdirectory]").set_input_files(drawn_folder)
    expect(page.locator(".figures")).to_contain_text("Photos30")
    check_layouts(page, "check", ".figures")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator("#job progress")).to_be_visible()
    expect(page.get_by_role("button", name="Use this model")).to_be_visible(timeout=120_000)
    expect(page.locator(".chart")).to_have_count(2)
    check_layouts(page, "train", ".chart")
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator("[name=model] option:checked")).to_have_text("秋 2")
    expect(page.get_by_text("green-crab model")).to_be_hidden()


def test_line(page, site):
    page.goto("/#line")
    page.get_by_role("button", name="Try a drawn belt").click()
    expect(page.locator("#state")).to_have_text("Running")
    expect(page.locator(".figures").first).to_contain_text(re.compile("Picks[1-9]"))
    check_layouts(page, "line", ".live")
    page.get_by_role("button", name="Stop the drawn belt").click()
    expect(page.locator("#state")).to_contain_text("No line")

    for state, age, words in (("running", 60, "stopped answering"), ("camera fault", -600, "no picture")):
        write_file(site[2] / "line/status.json", json.dumps({"state": state, "written": time.time() - age}))
        expect(page.locator("#state.fault")).to_contain_text(words)
    check_layouts(page, "fault", "#state.fault")


def test_every_kind_of_data_problem_has_chinese_words():
    source = Path(crabsight.__file__).parent
    code = "".join(path.read_text("utf-8") for path in (source / "data").glob("*.py"))
    kinds = set(re.findall(r'(?:warn|_error|"error",|"warning",|_about\(\s*sheet,)\(?\s*"([a-z ]+)",', code))
    words = (source / "web/static/words.js").read_text("utf-8").partition("PROBLEMS_IN_CHINESE = ")[2]
    assert len(kinds) > 15
    assert kinds <= set(re.findall(r'^  "?([a-z ]+)"?:', words, re.MULTILINE))
