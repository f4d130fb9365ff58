"""Post-processing, on a network whose outputs the test dictates."""

import numpy as np
import pytest

from crabsight.core.classes import ObjectClass
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.core.photos import Photo
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig, RoiRefinement
from crabsight.runtime.pipeline import Pipeline
from crabsight.runtime.preprocess import cell_grid

CRABS = (
    ObjectClass("female", "body"),
    ObjectClass("male", "body", "underside"),
    ObjectClass("tail", "part", points=TAIL_POINTS),
)
BODY, TAIL = [20, 20, 140, 140], [60, 80, 100, 120]


def find(classes, whole, close=None, min_score=0.3, glanced=None, sides=None):
    """`whole`, `close` and `glanced` list what the network sees in each view, as class scores and a box."""
    roi, glance_size = None if close is None else RoiRefinement(96, 1.5), None if glanced is None else 128
    info = ModelInfo(classes, PreprocessConfig(192, 192, (16,), roi, glance_size=glance_size))

    def network(views):
        (view,) = views
        if sides is not None:
            sides.append(len(view))
        cells = cell_grid(*view.shape[:2], (16,))
        scores, offsets = np.zeros((len(cells), len(classes))), np.zeros((len(cells), 2, 8))
        for cell, (class_scores, box) in enumerate(
            {96: close, 128: glanced, 192: whole}[len(view)], 13
        ):  # 14 and 15 are central
            scores[cell] = class_scores
            offsets[cell] = ((np.array([*box, *box]).reshape(4, 2) - cells[cell, :2]) / 16).ravel()
        return scores[None], offsets[None]

    return Pipeline(info, [network]).predict(Photo(np.zeros((192, 192, 3), np.uint8), 384, 384), min_score)


def test_a_crab_of_doubtful_sex_is_one_uncertain_crab():
    found = find(CRABS, [([0.5, 0.6, 0], BODY)])
    assert (found.labels.tolist(), found.uncertain.tolist()) == (["male"], [True])
    assert found.boxes[0] == pytest.approx(2 * np.array(BODY))
    assert np.isnan(found.points).all()


def test_neighbouring_cells_cannot_give_one_crab_two_classes():
    found = find(CRABS, [([0.9, 0, 0], BODY), ([0, 0.5, 0], np.add(BODY, 3))])
    assert found.labels.tolist() == ["female"]


def test_classes_without_a_role_do_not_suppress_one_another():
    found = find((ObjectClass("fish"), ObjectClass("shark")), [([0.9, 0.8], BODY), ([0.7, 0], np.add(BODY, 3))])
    assert found.labels.tolist() == ["fish", "shark"]


def test_the_crop_measures_the_tail_and_settles_the_sex():
    whole = [([0.5, 0.4, 0], BODY), ([0, 0, 0.4], TAIL)]
    found = find(CRABS, whole, close=[([0, 0.9, 0.9], [24, 16, 80, 80])] * 3)
    assert found.labels.tolist() == ["male", "tail"]
    assert found.boxes[1] == pytest.approx([130, 160, 200, 240])  # the crop spans 60 px from (50, 70), at 1.6x
    assert found.scores[1] == pytest.approx(0.6)


def test_a_tail_that_the_crop_denies_is_dropped():
    assert len(find(CRABS, [([0, 0, 0.9], TAIL)], close=[])) == 0


def test_an_inside_out_box_is_dropped():
    assert len(find(CRABS, [([0.9, 0, 0], BODY[::-1])])) == 0


def test_a_stronger_neighbour_in_the_crop_is_not_taken_for_the_tail():
    neighbour, own = ([0, 0, 1], [-30, 16, 20, 80]), ([0, 0, 0.6], [24, 16, 80, 80])
    found = find(CRABS, [([0, 0, 0.6], TAIL)], close=[neighbour, own])
    assert found.boxes.tolist() == [pytest.approx([130, 160, 200, 240])]


@pytest.mark.parametrize(
    ("glanced", "looks"),
    [
        ([([0.9, 0, 0], [10, 10, 50, 50])], [128]),
        ([([0.9, 0, 0], [10, 10, 50, 50]), ([0.1, 0, 0], [70, 70, 80, 80])], [128]),
        ([], [128, 192]),
        ([([0, 0.9, 0], [10, 10, 50, 50]), ([0, 0, 0.2], [20, 20, 40, 40])], [128, 192]),
        ([([0.9, 0, 0], [10, 10, 30, 30])], [128, 192]),
        ([([0.9, 0, 0], [10, 10, 50, 50]), ([0.3, 0, 0], [70, 70, 120, 120])], [128, 192]),
    ],
    ids=["large and clear", "with a trace", "nothing", "an underside without its tail", "small", "with a doubtful one"],
)
@pytest.mark.parametrize("min_score", [0.001, 0.6])
def test_a_glance_answers_only_when_all_is_large_and_clear(glanced, looks, min_score):
    sides = []
    found = find(CRABS, [([0.9, 0, 0], BODY)], [], min_score, glanced, sides)
    assert sides == looks
    assert found.boxes[0] == pytest.approx([30, 30, 150, 150] if looks == [128] else 2 * np.array(BODY))


@pytest.mark.parametrize("tail_score", [0.15, 0.3])
def test_a_crabs_sex_does_not_depend_on_the_minimum_score(tail_score):
    views = [([0.55, 0.4, 0], BODY), ([0, 0, tail_score], TAIL)], [([0, 0.9, 0.9], [24, 16, 80, 80])] * 3
    low, high = (find(CRABS, *views, min_score)[:1].as_records() for min_score in (0.001, 0.6))
    assert low == high != []
