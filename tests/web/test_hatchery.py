"""A technician who reads only Chinese, on a phone, at a computer without torch."""

import re
from contextlib import closing

import pytest
from browser import MARKUP, PHONE, PLACES, Site, check_layouts, english_in, on_screen, opened, tray, upload
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"), with_torch=False).start()) as site:
        yield site


@pytest.fixture
def page(site):
    with opened(site, "zh-CN", PHONE) as page:
        yield page


def test_from_an_empty_home_to_a_hand_checked_report(page, site):
    taps = []

    def tap(target):
        assert english_in(page) == []
        taps.append(target.tap())

    page.goto("/")
    expect(page.locator(".step")).to_have_count(3)
    check_layouts(page, "home")
    tap(page.get_by_text("教它认你的蟹"))
    expect(page.locator(".class")).to_have_count(2)
    check_layouts(page, "teach-empty")
    for at, maturity in enumerate(("normal", "precocious")):
        photos = [tray([maturity] * 5, 2 * at + seed) for seed in range(2)]
        page.locator(".class input[multiple]").nth(at).set_input_files(photos)
        expect(page.locator(".class summary").nth(at)).to_contain_text("2")
    expect(page.locator(".wall button")).to_have_count(20)
    expect(page.get_by_role("button", name="使用此模型")).to_be_enabled()
    check_layouts(page, "teach")
    tap(page.get_by_role("button", name="使用此模型"))

    truth = [["precocious" if (at + seed) % 2 else "normal" for at in range(12)] for seed in (10, 11)]
    photos = [tray(own, seed, f"{seed}.jpg") for seed, own in enumerate(truth, 10)]
    page.locator(".drop input[multiple]").set_input_files(photos)
    expect(page.locator(".files summary")).to_have_text("已保存 2 个文件")
    tap(page.locator("[name=limit]"))
    page.keyboard.type("10")
    check_layouts(page, "survey-new")
    tap(page.get_by_role("button", name="开始"))
    tap(page.get_by_role("button", name="独立样本"))  # the two trays look like one tank
    tap(page.get_by_role("button", name="人工复核"))
    result = site.api.get(f"surveys/{page.url.rpartition('/')[2]}/result").json()
    for number in result["to_check"][:12]:
        expect(page.locator(".judging img").first).to_have_attribute("src", re.compile(f"/{number}.jpg"))
        crab = result["crabs"][number - 1]
        at = next(
            at
            for at, (x, y) in enumerate(PLACES)
            if crab["box"][0] < x < crab["box"][2] and crab["box"][1] < y < crab["box"][3]
        )
        page.locator(".choices button", has_text="早熟" if truth[crab["view"]][at] == "precocious" else "正常").tap()
    expect(page.locator("#totals")).to_contain_text("随机抽出 12 只")
    expect(page.locator("#totals .banner")).to_contain_text("本批不合格")
    check_layouts(page, "hand-check")
    with page.expect_popup() as report:
        tap(page.get_by_text("查看报告"))
    expect(report.value.locator("body")).to_contain_text("随机抽出 12 只经人工复核")
    assert (english_in(report.value), len(taps) <= 20) == ([], True)


def test_moving_a_crab_by_tap_key_or_drag_changes_the_accuracy(page, site):
    classes = [{"id": "a", "name": MARKUP, "maturity": "normal"}, {"id": "b", "name": "乙", "maturity": "precocious"}]
    photos = [tray([own["maturity"]] * 4, 30 + at, f"{own['id']}/{at}.jpg") for at, own in enumerate(classes * 2)]
    page.goto(f"/#teach/{site.finished('teachings', photos, classes=classes).partition('/')[2]}")
    first, second = (page.locator(".class").nth(at) for at in range(2))
    expect(first.locator(".wall button")).to_have_count(8)
    before = page.locator(".banner").inner_text()
    first.locator(".wall button").first.tap()
    check_layouts(page, "teach-move")
    page.locator(".choices button", has_text="乙").tap()
    expect(page.locator(".banner")).not_to_have_text(before)
    second.get_by_label("0.jpg#1").focus()
    page.keyboard.press("Space")
    page.keyboard.press("1")
    expect(page.locator(".banner")).to_have_text(before)
    page.set_viewport_size({"width": 1280, "height": 900})
    first.locator(".wall button").first.drag_to(second.locator(".tiles"))
    expect(second.locator(".wall button")).to_have_count(9)


def test_a_survey_gains_a_missed_crab_a_scale_and_another_mode(page, site):
    path = site.finished(
        "surveys",
        [tray([None] * count, 40 + count, f"{5 - count}.jpg") for count in (3, 2)],
        model="bundled",
        name=MARKUP,
    )
    page.goto(f"/#survey/{path.partition('/')[2]}")
    total = page.locator("#totals .tiles b").first
    expect(total).to_have_text("5")
    page.locator(".wall button").first.tap()
    check_layouts(page, "survey")
    page.get_by_role("button", name="不是蟹").tap()
    expect(total).to_have_text("4")
    page.get_by_role("button", name="照片", exact=True).tap()
    expect(page.locator(".mark")).to_have_count(3)
    page.touchscreen.tap(*on_screen(page, PLACES[9]))
    check_layouts(page, "survey-photo")
    page.locator(".choices button", has_text="公").tap()
    expect(total).to_have_text("5")
    page.get_by_role("button", name="全部接受").tap()
    page.locator("#options summary").tap()
    page.locator("[name=mm_per_pixel]").fill("0.2")
    page.locator("[name=mode]").focus()
    page.locator("[name=mode]").select_option("tank")
    expect(total).to_have_text("3")
    expect(page.locator("#totals")).to_contain_text(re.compile(r"体宽中位数为 2\d"))
    assert site.api.get(f"{path}/result").json()["counts"] == {"back": 0, "female": 2, "male": 1}


def test_failures_are_few_closable_and_chinese(page):
    page.goto("/#survey")
    labels = [upload(f"{number}.json", b"{}") for number in range(30)]
    expect(page.locator("[name=model] option")).not_to_have_count(0)
    page.locator("input[multiple]").set_input_files([*labels, upload("broken.jpg", b"x")])
    expect(page.locator("#messages p")).to_have_text([re.compile("有 30 个文件")])
    page.get_by_label("关闭").tap()
    page.get_by_role("button", name="开始").tap()
    expect(page.locator(".note")).to_have_text("没有任何照片或视频可以读取。")

    page.goto("/#teach")
    page.locator(".class input[multiple]").first.set_input_files([tray(["normal"], 50)])
    expect(page.locator("main")).to_contain_text("至少需要 4 只")
    assert english_in(page) == []

    page.goto("/#train")
    expect(page.get_by_role("button", name="安装")).to_be_visible()
    for file in (upload("crabs.rar", b"x"), upload("a.json", b'{"shapes": 1}')):
        page.locator("input[accept='.zip']").set_input_files([file])
    expect(page.locator("#messages p")).to_have_text([re.compile("crabs.rar 不是 zip")])
    expect(page.locator("td .prose")).to_contain_text("'shapes' 不是列表")
    check_layouts(page, "check-failed")
