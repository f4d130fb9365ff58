import numpy as np
import pytest
from helpers import detections

from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError
from crabsight.core.keypoints import mirror_indices

BODY, TAIL, POINTS = [0, 0, 100, 100], [30, 50, 70, 100], [[50, 100], [50, 50]]


@pytest.fixture
def found():
    return detections(("female", BODY, 0.9), ("tail", TAIL, 0.8, POINTS), ("back", np.add(BODY, 200), 0.7))


def test_detections_iterate_and_index(found):
    assert [(row.label, row.score, row.parent) for row in found] == [
        ("female", 0.9, -1),
        ("tail", 0.8, 0),
        ("back", 0.7, -1),
    ]
    assert [row.points for row in found] == [{}, {"hinge": (50, 100), "tip": (50, 50)}, {}]
    assert [found.classes[index].name for index in found.class_id] == found.labels.tolist()
    assert found[-1].labels.tolist() == ["back"]
    assert len(found[[]]) == len(list(found[:0])) == 0
    with pytest.raises(IndexError):
        found[3]
    with pytest.raises(CrabsightError, match="mask of 3"):
        found["tail"]


def test_parents_follow_a_selection(found):
    assert found[[2, 1, 0]].parent.tolist() == [-1, 2, -1]
    assert found[1:].parent.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("other", "parent"),
    [
        (("male", [25, 45, 125, 145], 0.01), 0),
        (("male", [40, 40, 140, 140], 1), 0),
        (("male", [25, 45, 125, 145], 0.9), 2),
    ],
    ids=["a faint double", "a neighbour that covers less", "a body that covers more"],
)
def test_a_part_belongs_to_the_body_that_covers_it_best(other, parent):
    assert detections(("female", [0, 0, 100, 96], 0.6), ("tail", TAIL), other).parent[1] == parent


def test_records_come_back_whole():
    records = [
        {"label": "male", "score": 0.9, "box": [0, 0, 9, 9], "points": {"左棘": [1, 2]}, "uncertain": True},
        {"label": "tail", "score": 0.5, "box": [2, 2, 5, 5], "points": {"hinge": [3, 5], "tip": [3, 2]}},
    ]
    assert Detections.of_records(records).as_records() == records
    assert Detections.of_records(records).parent.tolist() == [-1, 0]
    assert Detections.of_records([]).points.shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        ("hinge tip", [0, 1]),
        ("left_spine mouth right_spine", [2, 1, 0]),
        ("leftEye RightEye spineL spineR", [1, 0, 3, 2]),
        ("L1 L2 R1 R2", [2, 3, 0, 1]),
        ("左棘 右棘", [1, 0]),
        ("left_spine bright cleft L", [-1, 1, 2, 3]),
    ],
)
def test_left_and_right_swap_in_a_mirror(names, twins):
    assert mirror_indices(names.split()) == twins
