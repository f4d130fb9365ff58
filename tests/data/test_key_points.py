import pytest
from helpers import save_labelme, save_noise, shape, with_key_points, write_with_key_points

import crabsight
from crabsight.core.files import write_file
from crabsight.core.keypoints import mirror_indices


def points_of(photos):
    return {
        (photo.path.name, index, labelled.label, name): pytest.approx(place, abs=0.01)
        for photo in photos
        for index, labelled in enumerate(photo.objects)
        for name, place in labelled.points.items()
    }


@pytest.mark.parametrize("to", ["labelme", "coco", "yolo", "cvat"])
def test_named_points_survive_a_conversion(drawn, tmp_path, to):
    crabsight.convert_data(write_with_key_points(drawn[:6], tmp_path / "own"), to, tmp_path / "out")
    dataset, expected = crabsight.read_dataset(tmp_path / "out"), points_of(map(with_key_points, drawn[:6]))
    assert dataset.problems == []
    assert {key: value.expected for key, value in points_of(dataset).items()} == expected
    assert {key[-1] for key in expected} == {"hinge", "tip", "left_spine", "right_spine", "navel"}


@pytest.mark.parametrize("group", [1, None])
def test_a_point_goes_to_the_class_that_its_name_usually_lies_on(tmp_path, group):
    for index, spine in enumerate([[5, 5], [6, 5], [40, 25]]):  # the last falls within the tail's box
        save_noise(tmp_path / f"{index}.jpg")
        boxes = shape("female", [[2, 2], [58, 38]], group=group), shape("tail", [[25, 20], [45, 38]], group=group)
        points = shape("spine", [spine], "point", group), shape("notch", [[30, 30]], "point", group)
        save_labelme(tmp_path / f"{index}.json", *boxes, *points)
    assert {key[2:] for key in points_of(crabsight.read_dataset(tmp_path))} == {("female", "spine"), ("tail", "notch")}


def test_yolos_flip_indices_pair_unnamed_points(tmp_path):
    save_noise(tmp_path / "a.jpg")
    write_file(tmp_path / "a.txt", "0 .5 .5 .8 .8 .2 .5 2 .5 .2 2 .8 .5 2")
    write_file(tmp_path / "data.yaml", "names: [crab]\nkpt_shape: [3, 3]\nflip_idx: [2, 1, 0]")
    assert mirror_indices([*crabsight.read_dataset(tmp_path)[0].objects[0].points]) == [2, 1, 0]
