"""What is shown as saved is on the server, and what is not is marked, and arrives later."""

import numpy as np
import pytest
from browser import PLACES, on_screen, opened, tray, upload
from playwright.sync_api import expect


def uploading(page, site):
    """Each of these returns a change, what marks it as unsaved, and a test of whether the server has it."""
    large = tray(["normal"], 1)["buffer"] + np.random.default_rng(0).bytes(9 * 10**6)  # three pieces
    photos = [upload("image.jpg", large), tray(["normal"] * 2, 2)]
    page.goto("/#survey")
    page.locator("[name=model]").select_option("bundled")

    def change():
        page.locator("input[multiple]").set_input_files(photos)
        page.locator("button.main").click()

    def has_arrived():
        expect(page.locator("#totals .tiles b").first).to_have_text("3")
        files = (site.home / "surveys" / page.url.rpartition("/")[2] / "uploads").iterdir()
        return {path.read_bytes() for path in files} == {photo["buffer"] for photo in photos}

    return change, ".files .unsaved", has_arrived


def labelling(page, site):
    path = site.finished("labellings", [tray(["normal"] * 2, 3)], model="bundled")
    page.goto(f"/#label/{path.partition('/')[2]}")
    expect(page.locator(".mark")).to_have_count(4)
    page.mouse.click(*on_screen(page, PLACES[0]))
    return (
        lambda: page.keyboard.press("Delete"),
        "#status.unsaved",
        lambda: len(site.api.get(f"{path}/labels?name=image.jpg").json()["objects"]) == 2,
    )


def correcting(page, site):
    path = site.finished("surveys", [tray(["normal"] * 2, 4)], model="bundled")
    page.goto(f"/#survey/{path.partition('/')[2]}")
    page.locator(".wall button").first.click()
    return (
        lambda: page.keyboard.press("3"),
        ".wall .unsaved",
        lambda: site.api.get(f"{path}/result").json()["counts"]["male"] == 1,
    )


def lose_the_answer(route):
    route.fetch()
    route.abort()


@pytest.mark.parametrize("work", [uploading, labelling, correcting])
@pytest.mark.parametrize("mishap", ["network", "answers", "server"])
def test_a_change_outlives_a_mishap_another_language_and_a_reload(site, work, mishap):
    with opened(site) as page:
        change, unsaved, has_arrived = work(page, site)
        if mishap == "server":
            site.close()
        else:  # only changes, so that the page can be loaded again meanwhile
            cut = lose_the_answer if mishap == "answers" else lambda route: route.abort()
            page.route("**/api/**", lambda route: route.fallback() if route.request.method == "GET" else cut(route))
        change()
        page.locator("#language").click()
        if mishap != "server":
            page.reload()
        expect(page.locator(unsaved).first).to_be_attached()
        expect(page.locator("#saving")).to_contain_text("项未保存")
        site.start() if mishap == "server" else page.unroute_all(behavior="ignoreErrors")
        expect(page.locator("#saving")).to_have_text("已全部保存")
        assert (has_arrived(), page.locator("#messages p").count()) == (True, 0)


def test_files_that_another_device_never_sent_are_named_and_can_be_chosen_again(site):
    path = f"surveys/{site.api.post('surveys', json={}).json()['id']}"
    site.api.post(f"{path}/files", json={"1": "a.jpg", "2": "b.jpg"})
    with opened(site) as page:
        page.goto(f"/#survey/{path.partition('/')[2]}")
        expect(page.locator(".note")).to_contain_text("2, such as")
        page.locator("input[multiple]").set_input_files([tray([], 5, "a.jpg")])
        expect(page.locator(".note")).to_contain_text("1, such as b.jpg")
        page.get_by_text("Go on without them").click()
        expect(page.locator(".note")).to_have_count(0)


def test_an_edit_made_while_the_labels_are_being_read_again_keeps_the_last(site):
    with opened(site) as page:
        change, _, has_arrived = labelling(page, site)
        held = []
        page.route(
            "**/labels?*", lambda route: held.append(route) if route.request.method == "GET" else route.fallback()
        )
        change()
        page.wait_for_timeout(1500)
        assert (bool(held), page.locator(".mark").count()) == (True, 2)
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("image.jpg · accepted")
        assert has_arrived()


def test_a_change_that_meets_a_full_disk_stays_unsaved_until_there_is_room(site):
    with opened(site) as page:
        change, unsaved, has_arrived = correcting(page, site)
        page.route("**/crabs/1", lambda route: route.fulfill(status=507, json={"detail": "Full."}))
        change()
        expect(page.locator("#messages")).to_contain_text("Full.")
        expect(page.locator(unsaved)).to_have_count(1)
        page.unroute_all()
        expect(page.locator("#saving")).to_have_text("All saved")
        assert has_arrived()
