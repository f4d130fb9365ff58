"""Each tool's files, and each field that changes what a shape means."""

import json

import numpy as np
import pytest
import yaml
from helpers import save_labelme, save_noise, shape
from test_reader import kinds, write

import crabsight
from crabsight.data.reader import read_dataset
from crabsight.data.spreadsheet import read_rows

SIZE = (160, 120)
BOX = [20, 20, 60, 50]
SQUARE = [[20, 20], [60, 20], [60, 50], [20, 50]]
SIDES = "<xmin>20</xmin><ymin>20</ymin><xmax>60</xmax><ymax>50</ymax>"
TRACK = '<box frame="{}" outside="{}" xtl="20" ytl="20" xbr="60" ybr="50"/>'


def dumps(document):
    return json.dumps(document, ensure_ascii=False)


def studio(*values, image="/data/upload/1/0a1b2c3d-a.jpg", key="annotations"):
    size = {"original_width": 160, "original_height": 120}
    results = [{"id": "r", "value": value, **size} for value in values]
    return dumps([{"data": {"image": image}, key: [{"result": results}]}])


def via(attributes, **shape_attributes):
    regions = [{"shape_attributes": shape_attributes, "region_attributes": attributes}]
    return {"a.jpg9": {"filename": "a.jpg", "regions": regions}}


def studio_min(annotation_id=1, **tags):
    size = {"original_width": 160, "original_height": 120}
    regions = {tag: [value | size] for tag, value in tags.items()}
    return dumps([{"image": "a.jpg", "annotation_id": annotation_id, **regions}])


def cvat_voc(sides, rotation):
    attribute = f"<attributes><attribute><name>rotation</name><value>{rotation}</value></attribute></attributes>"
    return f"<annotation><object><name>雄蟹</name><bndbox>{sides}</bndbox>{attribute}</object></annotation>"


def coco(*annotations, categories=({"id": 1, "name": "雄蟹"},)):
    listed = [{"image_id": 1, "category_id": 1} | annotation for annotation in annotations]
    return dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "categories": categories, "annotations": listed})


PERCENT = {"x": 12.5, "y": 100 / 6, "width": 25, "height": 25}
TURNED = {"x": 37.5, "y": 100 / 6, "width": 18.75, "height": 100 / 3, "rotation": 90}
ROUND = {"x": 25, "y": 3500 / 120, "radiusX": 12.5, "radiusY": 12.5}
CENTRED = {"label": "雄蟹", "coordinates": {"x": 40, "y": 35, "width": 40, "height": 30}}
ISAT = {"info": {"description": "ISAT"}, "objects": [{"category": "雄蟹", "group": 1, "segmentation": SQUARE}]}
FILES = {
    "createml": {"all.json": dumps([{"image": "a.jpg", "annotations": [CENTRED]}])},
    "studio": {"p.json": studio(PERCENT | {"rectanglelabels": ["雄蟹"]})},
    "studio, turned": {"p.json": studio(TURNED | {"rectanglelabels": ["雄蟹"]}, image="/data/local-files/?d=x/a.jpg")},
    "studio, ellipse": {"p.json": studio(ROUND | {"ellipselabels": ["雄蟹"]}, image="/a")},
    "studio, label apart": {"p.json": studio(PERCENT, PERCENT | {"labels": ["雄蟹"]})},
    "studio, min": {"p.json": studio_min(label=PERCENT | {"rectanglelabels": ["雄蟹"]})},
    "studio, min, label apart": {"p.json": studio_min(box=PERCENT, label=PERCENT | {"labels": ["雄蟹"]})},
    "via": {"v.json": dumps(via({"sex": "雄蟹"}, name="rect", x=20, y=20, width=40, height=30))},
    "via project": {
        "v.json": dumps(
            {
                "_via_img_metadata": via(
                    {"c": {"雄蟹": True}}, name="ellipse", cx=40, cy=35, rx=15, ry=20, theta=np.pi / 2
                )
            }
        )
    },
    "via, numbered options": {
        "v.json": dumps(
            {
                "_via_img_metadata": via({"sex": "2"}, name="rect", x=20, y=20, width=40, height=30),
                "_via_attributes": {"region": {"sex": {"options": {"1": "雌蟹", "2": "雄蟹"}}}},
            }
        )
    },
    "dota": {"labelTxt/a.txt": "imagesource:x\r\ngsd:null\r\n20 20 60 20 60 50 20 50 雄蟹 0\r\n"},
    "isat": {"a.json": dumps(ISAT)},
    "colabeler": {
        "outputs/a.xml": "<doc><outputs><object><item><name>雄蟹</name>"
        f"<bndbox>{SIDES}</bndbox></item></object></outputs></doc>"
    },
    "labelme xml": {
        "a.xml": "<annotation><object><name>x</name><deleted>1</deleted></object><object><name>雄蟹</name><polygon>"
        + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in SQUARE)
        + "</polygon></object></annotation>"
    },
    "cvat mask": {
        "c.json": coco(
            {"bbox": [20, 20, 40, 30], "iscrowd": 1, "segmentation": {"counts": [0]}, "attributes": {"occluded": False}}
        )
    },
    "cvat rotation": {"c.json": coco({"bbox": [25, 15, 30, 40], "attributes": {"rotation": 90}})},
    "cvat rotation, voc": {"a.xml": cvat_voc("<xmin>25</xmin><ymin>15</ymin><xmax>55</xmax><ymax>55</ymax>", 90.0)},
    "a rotation in words": {"a.xml": cvat_voc(SIDES, "belly up")},
    "cvat rotation, labelme xml": {
        "a.xml": "<annotation><object><name>雄蟹</name><type>bounding_box</type><polygon>"
        + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in [[25, 15], [55, 15], [55, 55], [25, 55]])
        + "</polygon><attributes>wet=True, rotation=90.0, track_id=1</attributes></object></annotation>"
    },
    "percent name": {"labels/%61.txt": "0 .25 .2916667 .25 .25", "classes.txt": "雄蟹"},
}


def read(folder, files, encoding="utf-8"):
    save_noise(folder / "a.jpg", SIZE)
    write(folder, files, encoding)
    return read_dataset(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_each_gives_the_one_box(tmp_path, name, encoding):
    (photo,) = dataset = read(tmp_path, FILES[name], encoding)
    assert (dataset.problems, photo.truth.labels.tolist()) == ([], ["雄蟹"])
    assert photo.truth.boxes[0] == pytest.approx(BOX, abs=0.01)


def test_a_prediction_is_unchecked(tmp_path):
    assert read(tmp_path, {"p.json": studio(PERCENT | {"rectanglelabels": ["a"]}, key="predictions")})[0].unchecked


@pytest.mark.parametrize(
    "text",
    [
        studio_min(None),
        studio_min(""),
        dumps([{"data": {"image": "a.jpg"}, "completions": [{"skipped": True, "result": []}]}]),
    ],
)
def test_a_task_never_done_is_no_empty_photo(tmp_path, text):
    dataset = read(tmp_path, {"p.json": text})
    assert (dataset.photos, kinds(dataset)) == ([], ["unlabelled photo"])


def test_a_cvat_shape_without_a_class_spares_the_rest(tmp_path):
    boxes = "".join(f'<box label="{label}" xtl="20" ytl="20" xbr="60" ybr="50"/>' for label in ("", "a"))
    dataset = read(tmp_path, {"all.xml": f'<annotations><image name="a.jpg">{boxes}</image></annotations>'})
    assert (dataset[0].truth.labels.tolist(), kinds(dataset)) == (["a"], ["unused shape"])


def test_an_accent_typed_apart_is_the_same_class(tmp_path):
    dataset = read(tmp_path, {"a.txt": "0 .5 .5 .2 .2", "classes.txt": "e\u0301trille"})
    assert dataset[0].objects[0].label == "\u00e9trille"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.txt": "0 .5 .5 .5 .125 90"}, "may be an angle"),
        ({"a.txt": "0 .5 .5 .5 .125 .9 17"}, "track id"),
        ({"a.txt": "0 .5 .5 .5 .125 .9"}, "taken for a score"),
        ({"v.json": dumps(via({"sex": "f", "size": "s"}, name="point", cx=1, cy=1))}, "sex, size may be the class"),
        ({"_annotations.csv": "filename,class"}, "COCO JSON"),
        ({"_annotations.txt": "a.jpg 20,20,60,50,0"}, "COCO JSON"),
        ({"export.json": '{"items": []}'}, "COCO JSON"),
        ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": "names: " + "[" * 50_000}, "too deeply nested"),
        ({"c.json": coco({"bbox": [20, 20, 40, 30], "iscrowd": 1})}, "so the photo is left out"),
    ],
)
def test_what_is_not_understood_is_named(tmp_path, files, words):
    assert any(words in own.message and own.file.endswith(next(iter(files))) for own in read(tmp_path, files).problems)


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.txt": "0 .5 .5 .4 .4 .5 .4 2 .5 .6 2",
            "classes.txt": "tail",
            "notes.json": dumps({"categories": [{"id": 0, "name": "tail", "keypoints": ["tip", "hinge"]}]}),
        },
        {
            "a.txt": "1 .5 .5 .4 .4 .5 .6 2 .5 .4 2",
            "data.yaml": "names: [a, tail]\nkpt_shape: [2, 3]\nkpt_names: {0: [l, r], 1: [hinge, tip]}",
        },
        {"a.txt": "0 .5 .5 .4 .4 .5 .6 .5 .4 -1 -1", "data.yaml": "names: [tail]\nkpt_names: {0: [hinge, tip, eye]}"},
        {
            "c.json": coco(
                {"bbox": [48, 36, 64, 48]},
                {"category_id": 3, "bbox": [80, 48, 0, 24], "keypoints": [80, 72, 2, 80, 48, 2]},
                categories=[{"id": 1, "name": "tail"}, {"id": 3, "name": "default", "keypoints": ["hinge", "tip"]}],
            )
        },
    ],
)
def test_points_keep_their_names(tmp_path, files):
    (tail,) = read(tmp_path, files)[0].objects
    assert (tail.label, tail.points) == ("tail", {"hinge": (80, 72), "tip": (80, 48)})


def test_points_without_visibility_are_no_polygon(tmp_path):
    dataset = read(tmp_path, {"a.txt": "0 .75 .75 .25 .25 .65 .65 .65 .85 .85 .85 .85 .65", "classes.txt": "a"})
    assert (dataset[0].truth.boxes.tolist(), kinds(dataset)) == ([[100, 75, 140, 105]], ["two readings"])


def test_labelme_pieces_marks_and_slips(tmp_path):
    def triangle(label, x, group=1):
        return shape(label, [[x, 30], [x + 20, 30], [x, 80]], "polygon", group)

    others = triangle("claw", 5), triangle("claw", 130), triangle("__ignore__", 60, None)
    slip = shape("tail", [[1, 1], [9, 9]], "polygon")
    save_labelme(tmp_path / "a.json", triangle("female", 20), triangle("female", 100), *others, slip)
    dataset = read(tmp_path, {})
    assert dataset[0].truth.labels.tolist() == ["female", "claw", "claw"]
    assert (dataset[0].truth.boxes[0].tolist(), kinds(dataset)) == (
        [20, 30, 120, 80],
        ["joined shapes", "unused shape"],
    )


def test_cvat_tracks(tmp_path):
    for index in (10, 13, 16, 19):
        save_noise(tmp_path / f"images/frame_{index:06d}.PNG", SIZE)
    meta = "<size>5</size><start_frame>10</start_frame><frame_filter>step=3</frame_filter>"
    track = TRACK.format(10, 0) + TRACK.format(13, 0) + TRACK.format(16, 1)
    write(
        tmp_path,
        {"a.xml": f'<annotations><meta><task>{meta}</task></meta><track label="a">{track}</track></annotations>'},
    )
    dataset = read_dataset(tmp_path)
    assert (dataset.problems, [photo.truth.boxes.tolist() for photo in dataset]) == ([], [[BOX], [BOX], [], []])


def test_cvat_subsets(tmp_path):
    for subset in ("Train", "Test"):
        save_noise(tmp_path / "images" / subset / "a.png", SIZE)
    images = (
        f'<image name="a.png" subset="{name}"><box label="{name}" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
        for name in ("Train", "Test")
    )
    write(tmp_path, {"all.xml": f"<annotations>{''.join(images)}</annotations>"})
    assert {photo.split: photo.objects[0].label for photo in read_dataset(tmp_path)} == {
        "train": "Train",
        "test": "Test",
    }


@pytest.mark.parametrize(("name", "line"), [("test_list.txt", "x/a.jpg x/a.xml"), ("autosplit_test.txt", "./a.jpg")])
def test_split_lists(tmp_path, name, line):
    dataset = read(tmp_path, FILES["isat"] | {name: line})
    assert (dataset.problems, dataset[0].split) == ([], "test")


@pytest.mark.parametrize("to", ["voc", "coco", "labelme", "cvat", "yolo"])
def test_convert_writes_the_cut_box(tmp_path, to):
    read(tmp_path / "in", {"a.txt": "0 .0625 .5 .375 .5", "classes.txt": "a"})
    crabsight.convert_data(tmp_path / "in", to, tmp_path / "out")
    dataset = read_dataset(tmp_path / "out")
    assert (dataset.problems, dataset[0].objects[0].box.tolist()) == ([], [0, 30, 40, 90])
    assert to != "yolo" or "val" in yaml.safe_load((tmp_path / "out/data.yaml").read_bytes())


def test_thousands_points_beside_decimal_commas_are_refused(tmp_path):
    write(tmp_path, {"a.csv": "x;y\n10,5;20\n1.200;9"})
    with pytest.raises(crabsight.CrabsightError, match=r"1\.200 may hold decimals or thousands"):
        list(read_rows(tmp_path / "a.csv", {"x": [], "y": []}))
