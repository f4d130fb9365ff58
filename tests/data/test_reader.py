import base64
import json
import sys
import zipfile

import numpy as np
import pytest
from helpers import contents, save_labelme, save_noise, shape
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crabsight.core.errors import CrabsightError
from crabsight.core.photos import read_photo
from crabsight.data.reader import Reading, read_dataset

BOX = [10, 8, 40, 32]
CORNERS = [BOX[:2], BOX[2:]]
SIDES = "<xmin>10</xmin><ymin>8</ymin><xmax>40</xmax><ymax>32</ymax>"
COCO = {
    "images": [{"id": 5, "file_name": "C:\\photos\\a.jpg", "width": 60, "height": 40}],
    "categories": [{"id": 7, "name": "雄蟹", "keypoints": ["hinge", "tip"]}, {"id": 3, "name": "a"}],
    "annotations": [{"image_id": 5, "category_id": 7, "bbox": [10, 8, 30, 24], "keypoints": [12, 9, 2, 0, 0, 0]}],
}
SAMPLES = {
    "labelme": {"a.json": json.dumps({"shapes": [shape("雄蟹", CORNERS)]}, ensure_ascii=False)},
    "coco": {"all.json": json.dumps(COCO, ensure_ascii=False)},
    "voc": {
        "a.xml": "<annotation><size><width>0</width><height>0</height></size>\r\n"
        f"<object><name>雄蟹</name><bndbox>{SIDES}</bndbox></object></annotation>"
    },
    "cvat": {
        "all.xml": '<?xml version="1.0" encoding="utf-8"?><annotations><image name="a.jpg" width="60" height="40">'
        '<box label="雄蟹" xtl="10" ytl="8" xbr="40" ybr="32"/></image></annotations>'
    },
    "yolo": {"a.txt": "1 0.4166667 0.5 0.5 0.6\r\n\r\n", "classes.txt": "雌蟹\r\n雄蟹\r\n"},
    "yolo polygon": {"a.txt": "0 0.1666667 0.2 0.6666667 0.5 0.5 0.8", "data.yaml": "names: {0: 雄蟹}"},
}


def write(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))


def only_object(folder):
    dataset = read_dataset(folder)
    assert dataset.problems == []
    ((labelled,),) = (photo.objects for photo in dataset.photos)
    return labelled


def kinds(dataset):
    return sorted(problem.kind for problem in dataset.problems)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_in_every_encoding_gives_one_box(tmp_path, name, encoding):
    save_noise(tmp_path / "a.JPG")
    write(tmp_path, SAMPLES[name], encoding)
    write(tmp_path, {"Thumbs.db": "x", "._a.json": "x", "__MACOSX/a.xml": "x", "README.txt": "Our crabs"})
    labelled = only_object(tmp_path)
    assert labelled.label == "雄蟹"
    assert labelled.box == pytest.approx(BOX, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        *(("rectangle", [[x0, y0], [50 - x0, 40 - y0]]) for x0 in (10, 40) for y0 in (8, 32)),
        ("rectangle", [[10, 8], [40, 8], [40, 32], [10, 32]]),
        ("rotation", [[25, 8], [40, 20], [25, 32], [10, 20]]),
        (None, [[10, 8], [40, 20], [25, 32]]),
    ],
)
def test_labelme_shapes(tmp_path, kind, points):
    save_noise(tmp_path / "imgs/b.jpg")
    save_labelme(tmp_path / "labels/a.json", shape("tail", points, kind), imagePath="..\\imgs\\b.jpg")
    assert only_object(tmp_path).box.tolist() == BOX


def test_a_circle_is_a_centre_and_a_rim_point_and_a_photo_may_be_embedded(tmp_path):
    photo = base64.b64encode(save_noise(tmp_path / "a.jpg").read_bytes()).decode()
    save_labelme(tmp_path / "data/a.json", shape("tail", [[30, 20], [36, 28]], "circle"), imageData=photo)
    assert only_object(tmp_path / "data").box == pytest.approx([20, 10, 40, 30])


@pytest.mark.parametrize("group", [None, 0])
def test_points_go_to_the_tail_and_not_the_body(tmp_path, group):
    save_noise(tmp_path / "a.jpg")
    shapes = [shape("male", [[0, 0], [60, 40]], group=group), shape("tail", CORNERS, group=group)]
    save_labelme(tmp_path / "a.json", *shapes, shape("Hinge", [[25, 33]], "point", group))
    body, tail = read_dataset(tmp_path).photos[0].objects
    assert (body.points, tail.points) == ({}, {"hinge": (25, 33)})


@pytest.mark.parametrize(
    ("points", "extra"), [("0.5 0.5 2 0 0 0", ""), ("0.5 0.5 1 0 0 0", ""), ("0.5 0.5 0 0", "kpt_shape: [2, 2]")]
)
def test_yolo_poses(tmp_path, points, extra):
    save_noise(tmp_path / "a.jpg")
    write(tmp_path, {"a.txt": f"0 0.5 0.5 0.5 0.5 {points}", "data.yaml": f"names: [no]\n{extra}"})
    labelled = only_object(tmp_path)
    assert (labelled.label, labelled.points) == ("no", {"hinge": (30, 20)})


@pytest.mark.parametrize("on_stored", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_labels_are_put_right_or_the_photo_is_named(tmp_path, orientation, on_stored):
    stored, exif = np.zeros((40, 60, 3), np.uint8), Image.Exif()
    stored[0:16, 0:16, 0], exif[274] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    upright = read_photo(tmp_path / "a.jpg").pixels
    seen = stored if on_stored else upright
    red = np.argwhere(seen[..., 0] > 128)[:, ::-1]
    corners = [red.min(axis=0).tolist(), (red.max(axis=0) + 1).tolist()]
    save_labelme(tmp_path / "a.json", shape("red", corners), imageWidth=seen.shape[1], imageHeight=seen.shape[0])
    dataset = read_dataset(tmp_path)
    assert ("rotation unknown" in kinds(dataset)) == (orientation in {2, 3, 4})
    if not (on_stored and orientation in {2, 3, 4}):
        x0, y0, x1, y1 = dataset.photos[0].objects[0].box.round().astype(int)
        assert upright[y0:y1, x0:x1, 0].mean() > 230


@pytest.mark.parametrize(("size", "kind", "photos"), [((120, 80), "resized", 1), ((40, 60), "wrong size", 0)])
def test_labels_of_another_size_are_scaled_or_refused(tmp_path, size, kind, photos):
    save_noise(tmp_path / "a.jpg")
    save_labelme(tmp_path / "a.json", shape("a", [[20, 16], [80, 64]]), imageWidth=size[0], imageHeight=size[1])
    dataset = read_dataset(tmp_path)
    assert kinds(dataset) == [kind]
    assert [photo.objects[0].box.tolist() for photo in dataset.photos] == [BOX] * photos


def test_folders_merge_by_class_name(tmp_path):
    for folder, names in (("one", "male\nfemale"), ("two", "female\nmale")):
        save_noise(tmp_path / folder / "a.jpg")
        write(tmp_path / folder, {"classes.txt": names, "a.txt": "0 0.5 0.5 0.2 0.2"})
    for data in (tmp_path, [tmp_path / "one", tmp_path / "two"]):
        found = {photo.name: photo.objects[0].label for photo in read_dataset(data).photos}
        assert found == {"one/a.jpg": "male", "two/a.jpg": "female"}


def test_a_label_never_takes_another_animals_photo(tmp_path):
    for name in ("A/2.jpg", "B/1.jpg"):
        save_noise(tmp_path / "images" / name)
    write(tmp_path, {"classes.txt": "a", "labels/A/1.txt": "0 0.5 0.5 0.2 0.2", "labels/A/2.txt": ""})
    dataset = read_dataset(tmp_path)
    assert [(photo.name, photo.objects) for photo in dataset.photos] == [("images/A/2.jpg", ())]
    assert kinds(dataset) == ["missing photo", "unlabelled photo"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2", "classes.txt": "a"}, "line 2: class 1 is not among the 1"),
        ({"a.txt": "0 10 8 40 32", "classes.txt": "a"}, "line 1: coordinates must be fractions"),
        ({"a.txt": "0 .5 nan .2 .2", "classes.txt": "a"}, "line 1: 'nan' is not"),
        ({"a.txt": "0 .5 .5 .2 .2", "classes.txt": "a", "data.yaml": "names: [b]"}, "disagree"),
        ({"a.json": '{"shapes": [\n{"label": }'}, "line 2, column 11"),
        ({"a.json": '{"shapes": [{"label": "a"}]}'}, "shape 1: 'points' is missing"),
        ({"a.json": "[" * 100_000}, "too deeply nested"),
        ({"a.json": "{}"}, "none of the formats"),
        ({"a.xml": "<annotation><object><name>a</name><bndbox/></object></annotation>"}, "object 1: <xmin>"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'}, "entities"),
        ({"a.json": json.dumps(COCO | {"categories": []})}, "annotation 1: no entry has the category_id 7"),
    ],
)
def test_a_malformed_file_is_named_with_the_place(tmp_path, files, message):
    save_noise(tmp_path / "a.jpg")
    write(tmp_path, files)
    dataset = read_dataset(tmp_path)
    (problem,) = dataset.problems
    assert (dataset.photos, problem.severity, problem.file) == ([], "error", str(tmp_path / next(iter(files))))
    assert message in problem.message


@given(st.sampled_from(list(SAMPLES)), st.data())
def test_a_damaged_file_is_read_or_reported(tmp_path_factory, name, data):
    save_noise((folder := tmp_path_factory.mktemp("damaged")) / "a.jpg")
    files = dict(SAMPLES[name])
    file = data.draw(st.sampled_from(list(files)))
    start = data.draw(st.integers(0, len(files[file])))
    patch = data.draw(st.sampled_from(["", "null", "[]", "{}", '"', "-", "1e999", "\0", " ", "<", "9"]))
    files[file] = files[file][:start] + patch + files[file][start + data.draw(st.integers(0, 9)) :]
    write(folder, files)
    dataset = read_dataset(folder)
    assert dataset.photos or dataset.problems
    assert all(np.isfinite(photo.truth.boxes).all() for photo in dataset.photos)


def test_unusable_shapes_are_reported_and_no_file_changes(tmp_path):
    save_noise(tmp_path / "a.jpg")
    boxes = [CORNERS, CORNERS, [[5, 5], [5, 9]], [[70, 5], [90, 9]], [[50, 5], [90, 9]]]
    others = shape("a", CORNERS, "line"), shape("eye", [[9, 9]], "point"), shape("tip", [[1, 39]], "point")
    save_labelme(tmp_path / "a.json", *(shape("a", box) for box in boxes), *others)
    before, dataset = contents(tmp_path), read_dataset(tmp_path)
    assert dataset.photos[0].truth.boxes.tolist() == [BOX, [50, 5, 60, 9]]
    assert dataset.photos[0].objects[0].points == {"eye": (9, 9)}
    assert kinds(dataset) == [
        *("duplicate box", "empty box", "out of frame", "out of frame"),
        *("stray point", "unused shape"),
    ]
    assert contents(tmp_path) == before


def test_a_zip_from_chinese_windows_reads(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        archive.write(save_noise(tmp_path / "a.jpg"), "XXXX/a.jpg")
        archive.writestr("XXXX/a.json", SAMPLES["labelme"]["a.json"])
    path.write_bytes(path.read_bytes().replace(b"XXXX/", "雄蟹/".encode("gbk")))
    assert [photo.name for photo in read_dataset(path).photos] == ["雄蟹/a.jpg"]


@pytest.mark.parametrize("name", ["../a.txt", "..\\a.txt", "/a.txt", "C:\\a.txt"])
def test_a_zip_cannot_write_outside_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr(name, "")
    with pytest.raises(CrabsightError, match="outside the zip"):
        read_dataset(tmp_path / "data.zip")


def test_six_formats_of_one_dataset_agree(real_data):
    root, results = real_data / "formats/voc100_six_ways", []
    for folder in sorted((root / "gts").iterdir()):
        photos = read_dataset(folder, Reading(images=root / "images")).photos
        rows = [(photo.name, shape.label, *shape.box) for photo in photos for shape in photo.objects]
        results.append(sorted(rows, key=lambda row: (*row[:2], *np.round(row[2:]))))
    assert [len(rows) for rows in results] == [273] * 6
    for rows in results[1:]:
        assert [row[:2] for row in rows] == [row[:2] for row in results[0]]
        assert np.array([row[2:] for row in rows]) == pytest.approx(np.array([row[2:] for row in results[0]]), abs=0.01)


NEEDS_CASE = pytest.mark.skipif(sys.platform == "win32", reason="Wine cannot tell Annotations from annotations")


@pytest.mark.parametrize(
    ("folder", "splits", "objects", "errors"),
    [
        ("greencrab", {"train": 214, "test": 76}, 463, 0),
        ("aquarium", {"train": 448, "valid": 127, "test": 63}, 4815, 0),
        ("aquarium/test", {None: 63}, 582, 0),
        ("bccd", {"train": 205, "valid": 87, "test": 72}, 4886, 0),
        ("formats/labelimg_cjk_path", {}, 0, 3),
        ("formats/labelimg_yolo", {None: 5}, 13, 0),
        ("formats/labelme_3.16", {None: 5}, 17, 0),
        ("formats/labelme_backslash", {None: 1}, 69, 0),
        ("formats/labelme_gbk", {None: 1}, 2, 0),
        pytest.param("formats/x-anylabeling", {None: 4}, 54, 18, marks=NEEDS_CASE),
    ],
)
def test_real_folders_read_or_name_their_missing_photos(real_data, folder, splits, objects, errors):
    dataset = read_dataset(real_data / folder)
    found = [photo.split for photo in dataset.photos]
    assert {split: found.count(split) for split in found} == splits
    assert sum(len(photo.objects) for photo in dataset.photos) == objects
    assert [problem.kind for problem in dataset.problems if problem.severity == "error"] == ["missing photo"] * errors


@pytest.mark.parametrize(
    ("photo", "files"),
    [
        ("images/a.jpg", {"labels/test/a.txt": ""}),
        ("images/holdout/a.jpg", {"labels/holdout/a.txt": "", "data.yaml": "names: [a]\ntest: D:\\x\\images\\holdout"}),
        ("images/a.jpg", {"labels/a.txt": "", "test.txt": "./images/a.jpg"}),
    ],
)
def test_a_test_split_is_found_however_it_is_declared(tmp_path, photo, files):
    save_noise(tmp_path / photo)
    write(tmp_path, files)
    assert [photo.split for photo in read_dataset(tmp_path).photos] == ["test"]


def test_an_embedded_photo_beats_a_namesake_elsewhere(tmp_path):
    embedded = base64.b64encode(save_noise(tmp_path / "own.jpg", (80, 50)).read_bytes()).decode()
    save_labelme(tmp_path / "data/day1/a.json", shape("tail", CORNERS), imageData=embedded)
    save_noise(tmp_path / "data/day2/a.jpg")
    assert [photo.width for photo in read_dataset(tmp_path / "data").photos] == [80]


def test_a_class_list_of_another_dataset_is_not_taken(tmp_path):
    save_noise(tmp_path / "crabs/a.jpg")
    write(tmp_path, {"classes.txt": "dog", "crabs/a.txt": "0 .5 .5 .2 .2"})
    assert kinds(read_dataset(tmp_path / "crabs")) == ["no class list"]
