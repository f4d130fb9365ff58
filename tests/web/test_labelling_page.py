import json
import re

import numpy as np
import pytest
from browser import PLACES, check_layouts, on_screen, tray, upload
from playwright.sync_api import expect

import crabsight


def labelling(page, site, count, spoil=lambda objects: objects):
    """Opens a tray whose proposals are what `spoil` makes of the model's, and returns its label file."""
    path = site.finished("labellings", [tray([None] * count, 1)])
    labels = site.api.get(f"{path}/labels?name=image.jpg").json()
    site.api.post(f"{path}/labels?name=image.jpg", json=labels | {"objects": spoil(labels["objects"])})
    page.goto(f"/#label/{path.partition('/')[2]}")
    expect(page.locator(".mark").first).to_be_visible()
    return site.home / path / "result/image.json"


def stored(page, file):
    expect(page.locator("#saving")).to_have_text("All saved")
    (photo,) = crabsight.read_dataset(file).photos
    return photo


def drag(page, start, end):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=4)
    page.mouse.up()


def test_two_wrong_proposals_among_twelve_take_five_actions(page, site):
    def spoil(objects):
        first = min(objects, key=lambda own: (own["label"] == "tail", sum(own["outline"][0])))
        false = {"label": "back", "outline": [[280, 280], [370, 370]]}
        return [*(own | {"label": "male"} if own is first else own for own in objects), false]

    file = labelling(page, site, 12, spoil)
    page.touchscreen.tap(*on_screen(page, PLACES[0]))
    check_layouts(page, "label")
    page.keyboard.press("2")
    page.touchscreen.tap(*on_screen(page, (325, 325)))
    page.keyboard.press("Delete")
    page.keyboard.press("Enter")
    photo = stored(page, file)
    assert (sorted(photo.truth.labels), photo.unchecked) == (["female"] * 12 + ["tail"] * 12, False)


def test_a_crab_is_added_by_a_tap_then_moved_given_points_and_undone(page, site):
    file = labelling(page, site, 2, lambda objects: [own for own in objects if own["outline"][0][0] < 300])
    page.mouse.click(*on_screen(page, PLACES[1]))
    expect(page.locator(".mark")).to_have_count(4)
    before = stored(page, file).objects[2]
    assert before.label == "female"
    assert before.box.reshape(2, 2).mean(axis=0) == pytest.approx(PLACES[1], abs=10)
    drag(page, start := before.box[:2] + 25, start + np.array([0, 300]))
    assert stored(page, file).objects[2].box == pytest.approx(before.box + np.array([0, 300, 0, 300]), abs=3)
    page.keyboard.press("Control+z")
    assert stored(page, file).objects[2].box == pytest.approx(before.box, abs=0.01)

    page.keyboard.press("t")
    drag(page, (170, 215), (170, 150))
    page.once("dialog", lambda dialog: dialog.accept("mouth"))
    page.get_by_text("Add a point").click()
    page.get_by_role("button", name="mouth").click()
    page.mouse.click(*on_screen(page, (170, 130)))
    body, tail = sorted(stored(page, file).objects[:2], key=lambda shape: shape.label)
    assert [*tail.points["hinge"], *tail.points["tip"], *body.points["mouth"]] == pytest.approx(
        [170, 215, 170, 150, 170, 130], abs=3
    )
    assert json.loads(file.read_bytes())["flags"] == {"unchecked": True}


def test_labels_lead_to_teaching_without_an_upload(page, site):
    def two_classes(objects):
        return [
            own | {"label": "早熟"} if own["label"] != "tail" and own["outline"][0][0] < 600 else own for own in objects
        ]

    labelling(page, site, 12, two_classes)
    page.get_by_text("Accept and go on").click()
    page.get_by_text("Teach from these").click()
    expect(page.locator(".class .wall button")).to_have_count(12)
    assert [field.input_value() for field in page.locator("[name=class]").all()] == ["female", "早熟"]


def test_labels_lead_to_a_trained_model_that_can_be_renamed_and_trained_longer(page, site, drawn):
    path = site.finished(
        "labellings", [upload(own.path.name, own.path.read_bytes()) for own in drawn[:10]], model="bundled"
    )
    page.goto(f"/#label/{path.partition('/')[2]}")
    for count in range(10):
        expect(page.locator("#accepted")).to_contain_text(f"{count} of 10")
        page.get_by_text("Accept and go on").click()
    page.get_by_text("Train on these").click()
    page.locator("[name=minutes]").fill("0.5")
    expect(page.locator(".tiles")).to_contain_text("Photos10")
    check_layouts(page, "check")
    page.locator("#language").click()
    page.get_by_role("button", name="开始训练").dblclick()
    expect(page.get_by_role("button", name="使用此模型")).to_be_visible(timeout=240_000)
    expect(page.locator(".still .mark").first).to_be_visible()
    check_layouts(page, "train")
    page.locator("[name=name]").fill("秋 2")
    for name in ("report.html", "check.html"):
        report = site.api.get(f"trainings/{page.url.rpartition('/')[2]}/download/{name}?language=zh").text
        assert english(report) == []
    page.get_by_role("button", name="继续训练").click()
    expect(page.locator(".tiles")).to_contain_text("照片10")
    page.get_by_role("link", name="首页").click()
    expect(page.locator("[name=model]")).to_contain_text("秋 2")


def english(html):
    return re.findall(r"[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}.*", re.sub(r"(?s)<style>.*</style>|<[^>]*>", "\n", html))
