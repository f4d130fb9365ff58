import json
import shutil

import numpy as np
import pytest
from helpers import contents, save_labelme, save_noise, shape
from PIL import Image

import crabsight
from crabsight.data.reader import read_dataset

CORNERS = [[10, 8], [40, 32]]


def test_check_counts_what_is_usable_and_names_each_problem(command, drawn, tmp_path):
    data = tmp_path / "data"
    for name, photo, label in (("train/a", 0, "tail"), ("test/b", 0, "Tail"), ("train/c", 1, "<b>$x^$")):
        save_labelme(data / f"{name}.json", shape(label, CORNERS))
        shutil.copy(drawn[photo].path, data / f"{name}.jpg")
    save_labelme(data / "lost.json", shape("tail", CORNERS))
    save_labelme(data / "cut.json", shape("tail", CORNERS))
    (data / "cut.jpg").write_bytes(drawn[2].path.read_bytes()[:9000])
    save_noise(data / "new.jpg")
    assert command("data", "check", "data", "--json", "out.json").returncode == 1
    result = json.loads((tmp_path / "out.json").read_bytes())
    assert (result["images"], result["objects"]) == (3, {"<b>$x^$": 1, "Tail": 1, "tail": 1})
    assert {problem["kind"] for problem in result["problems"]} == {
        *("missing photo", "unreadable photo", "unlabelled photo"),
        *("similar classes", "rare class", "duplicate photo", "leak"),
    }
    page = (tmp_path / "crabsight-check.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_clean_data_has_no_problem_but_its_size(drawn_folder):
    assert {problem["kind"] for problem in crabsight.check_data(drawn_folder)["problems"]} <= {"rare class"}


@pytest.mark.parametrize("name", ["母", "蟹尾"])
def test_gbk_that_is_also_utf8_is_reported_and_the_encoding_settles_it(tmp_path, name):
    save_noise(tmp_path / "a.jpg")
    save_labelme(tmp_path / "a.json", shape(name, CORNERS), encoding="gbk")
    result = crabsight.check_data(tmp_path)
    assert name in result["objects"] or any(repr(name) in problem["message"] for problem in result["problems"])
    assert crabsight.check_data(tmp_path, reading=crabsight.Reading(encoding="gbk"))["objects"] == {name: 1}


def test_a_model_ranks_planted_mistakes_first(detector, drawn, drawn_folder, tmp_path):
    data = shutil.copytree(drawn_folder, tmp_path / "data")
    undersides = [photo for photo in drawn if photo.truth.labels.tolist() == ["female", "tail"]][:3]
    swaps = [{"female": "male"}, {"hinge": "tip", "tip": "hinge"}, {"female": "forgotten"}]
    for photo, swap in zip(undersides, swaps, strict=True):
        document = json.loads((path := (data / photo.name).with_suffix(".json")).read_bytes())
        shapes = [entry | {"label": swap.get(entry["label"], entry["label"])} for entry in document["shapes"]]
        save_labelme(path, *shapes)
    suspects = crabsight.check_data(data, model=detector, report=tmp_path / "report.html")["suspects"]
    assert {suspect["photo"] for suspect in suspects[:3]} == {photo.name for photo in undersides}


@pytest.mark.parametrize("to", ["labelme", "voc", "yolo", "coco"])
def test_converting_keeps_boxes_classes_splits_and_animals(drawn, tmp_path, to):
    for index, photo in enumerate(drawn[:6]):
        (folder := tmp_path / "data" / ("train", "valid", "test")[index % 3] / f"蟹 {index}").mkdir(parents=True)
        for suffix in (".jpg", ".json"):
            shutil.copy(photo.path.with_suffix(suffix), folder / f"same name{suffix}")
    before = contents(tmp_path / "data")
    crabsight.convert_data(tmp_path / "data", to, tmp_path / "out")
    original, converted = read_dataset(tmp_path / "data"), read_dataset(tmp_path / "out")
    assert converted.problems == []
    by_animal = {photo.path.parent.name: photo for photo in converted.photos}
    for photo in original.photos:
        twin = by_animal[photo.path.parent.name]
        assert (twin.split, twin.truth.labels.tolist()) == (photo.split, photo.truth.labels.tolist())
        assert twin.truth.boxes == pytest.approx(photo.truth.boxes, abs=0.01)
        assert to == "voc" or np.allclose(twin.truth.points, photo.truth.points, atol=0.01, equal_nan=True)
    assert contents(tmp_path / "data") == before
    with pytest.raises(crabsight.CrabsightError, match="never overwritten"):
        crabsight.convert_data(tmp_path / "data", to, tmp_path / "out")


def test_converting_turns_phone_photos_upright(real_data, tmp_path):
    crabsight.convert_data(real_data / "phone", "yolo", tmp_path)
    for photo, twin in zip(read_dataset(real_data / "phone").photos, read_dataset(tmp_path).photos, strict=True):
        assert (twin.orientation, twin.width, twin.height) == (1, photo.width, photo.height)
        assert twin.truth.boxes == pytest.approx(photo.truth.boxes, abs=0.01)


def test_copies_keep_the_time_of_a_rotated_photo_and_the_unchecked_flag(tmp_path):
    exif = Image.Exif()
    exif[274], exif.get_ifd(0x8769)[0x9003] = 6, "2025:03:04 05:06:07"
    save_labelme(tmp_path / "data/a.json", shape("tail", CORNERS), flags={"unchecked": True})
    Image.new("RGB", (60, 60)).save(tmp_path / "data/a.jpg", exif=exif)
    crabsight.convert_data(tmp_path / "data", "labelme", tmp_path / "out")
    (photo,) = read_dataset(tmp_path / "out").photos
    assert (str(photo.taken), photo.orientation, photo.unchecked) == ("2025-03-04 05:06:07", 1, True)


@pytest.mark.parametrize(
    "option", [("--json", "a.json"), ("--json", "a.jpg"), ("--report", "."), ("--report", "a.jpg")]
)
def test_results_never_replace_the_users_data(command, tmp_path, option):
    save_noise(tmp_path / "a.jpg")
    save_labelme(tmp_path / "a.json", shape("tail", CORNERS))
    before = contents(tmp_path)
    assert command("data", "check", ".", *option).returncode == 2
    assert before.items() <= contents(tmp_path).items()
