import json

import pytest
from PIL import Image

import crabsight


def read(folder, document):
    Image.new("RGB", (100, 80)).save(folder / "a.jpg")
    (folder / "a.json").write_text(json.dumps(document, ensure_ascii=False), "utf-8")
    return crabsight.read_dataset(folder)


@pytest.mark.parametrize("name", ["female", "So\xeb R\xe4t\xfc-Ro\xe7t\xe4v\xf4"])
def test_colabelers_json_in_utf_8(tmp_path, name):
    box = {"name": name, "bndbox": {"xmin": 10, "ymin": 20, "xmax": 50, "ymax": 60}}
    size = {"width": 100, "height": 80, "depth": 3}
    (photo,) = read(tmp_path, {"path": "D:\\a.jpg", "outputs": {"object": [box]}, "labeled": True, "size": size}).photos
    assert [(shape.label, shape.box.tolist()) for shape in photo.objects] == [(name, [10, 20, 50, 60])]


def test_a_photo_with_only_points_does_not_train_as_empty(tmp_path):
    dataset = read(tmp_path, {"shapes": [{"label": "crab", "shape_type": "point", "points": [[5, 5]]}]})
    assert (dataset.photos, [problem.kind for problem in dataset.problems]) == ([], ["unused shape"])
