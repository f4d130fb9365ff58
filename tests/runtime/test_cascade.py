"""The cascade, on networks that see coloured squares: red is a female, green a male, and blue on either its tail."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import bounding_box, ellipse, rotation
from crabsight.core.photos import Photo
from crabsight.runtime.alignment import TailAligner
from crabsight.runtime.model_info import ModelInfo, PostprocessConfig, PreprocessConfig, RoiRefinement
from crabsight.runtime.pipeline import Pipeline
from crabsight.runtime.postprocess import Candidate
from crabsight.runtime.preprocess import cell_grid

CLASSES = (ObjectClass("female", "body"), ObjectClass("male", "body"), ObjectClass("tail", "part", points=("corner",)))
ROI = RoiRefinement(112, 1.5, (16,))
ROUND = ellipse(np.array([-1, -1, 1, 1]))
RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)


def blobs(mask, cells):
    """For each cell, whether it lies on a blob, and that blob's two corners."""
    _, names, stats, _ = cv2.connectedComponentsWithStats(np.uint8(mask))
    under = names[cells[:, 1].astype(int), cells[:, 0].astype(int)]
    return under > 0, np.stack([stats[under, :2], stats[under, :2] + stats[under, 2:4]], axis=1)


def proposer(views, shift=0):
    cells = cell_grid(*views.shape[1:3], (8,))
    found, corners = blobs(views[0].max(axis=2) > 127, cells)
    corners = corners + shift * np.diff(corners, axis=1)
    return 0.8 * found[None, :, None], ((corners - cells[:, None, :2]) / 8).reshape(1, -1, 1, 4)


def reader(crops):
    """The tail's point is its corner that is farthest from the body's middle. Yellow is no crab."""
    cells, scores, offsets = cell_grid(112, 112, (16,)), [], []
    for bright in crops > 127:
        (on_body, body), (on_tail, tail) = blobs(bright.sum(axis=2) == 1, cells), blobs(bright[..., 2], cells)
        sexes = bright[40:72, 40:72, :2].mean(axis=(0, 1))
        scores.append(0.9 * np.column_stack([np.outer(on_body, sexes / max(sexes.sum(), 1e-9)), on_tail]))
        point = np.where(tail.mean(axis=1) > body.mean(axis=1), tail[:, 1], tail[:, 0])[:, None]
        shapes = np.stack([np.hstack([body, point]), np.hstack([tail, point])], axis=1)
        offsets.append((shapes - cells[:, None, None, :2]).reshape(-1, 2, 6) / 16)
    return np.array(scores), np.array(offsets)


def find(squares, first=proposer, roi=ROI, aligner=None, verifier=None, **constants):
    """`squares` are rows of colour, left, top and side."""
    pixels = np.zeros((720, 960, 3), np.uint8)
    for colour, left, top, side in squares:
        pixels[top : top + side, left : left + side] = colour
    preprocess = PreprocessConfig(
        192, 960, (8,), roi, alignment=aligner and replace(ROI, size=80, views=roi.views), verification=verifier and ROI
    )
    info = ModelInfo(CLASSES, preprocess, postprocess=PostprocessConfig(**constants))
    found = Pipeline(info, [*filter(None, [first, reader, aligner, verifier])]).predict(Photo.of(pixels), 0.5)
    return found[np.lexsort(found.boxes.round(-1).T)]


@pytest.mark.parametrize("views", [1, 8])
def test_a_crop_names_its_crab_and_measures_its_part(views):
    found = find([(GREEN, 300, 200, 200), (BLUE, 420, 210, 70)], roi=replace(ROI, views=views))
    assert (found.labels.tolist(), found.parent.tolist()) == (["tail", "male"], [1, -1])
    assert found.boxes == pytest.approx(np.array([[420, 210, 490, 280], [300, 200, 500, 400]]), abs=3)
    assert found.points[0, 0] == pytest.approx([490, 210], abs=3)


def test_small_crabs_beside_a_large_one_are_each_found_once():
    small = [(RED, left, top, 70) for top in range(20, 650, 90) for left in range(500, 880, 90)]
    found = find([(GREEN, 30, 100, 420), *small])
    assert sorted(found.labels) == ["female"] * len(small) + ["male"]


def test_a_proposal_that_the_crop_denies_is_dropped():
    assert find([(YELLOW, 100, 100, 200), (RED, 500, 100, 200)]).labels.tolist() == ["female"]


def test_a_crab_that_its_first_crop_cut_off_is_read_again():
    def shifted(views):
        return proposer(views, shift=0.35)

    (once,), (twice,) = (find([(RED, 300, 200, 200)], shifted, reread_iou=iou).boxes for iou in (0, 0.7))
    assert once[0] > 310
    assert twice == pytest.approx([300, 200, 500, 400], abs=3)


def doubter(views):
    scores, offsets = proposer(views)
    return 0.25 * scores, offsets


@pytest.mark.parametrize(
    ("weight", "chance", "count"), [(0.7, 0.01, 0), (0.7, 0.6, 1), (0.35, 0.01, 1), (0.35, 1e-6, 0)]
)
def test_the_verifier_settles_a_doubtful_body(weight, chance, count):
    found = find(
        [(RED, 300, 200, 200)], doubter, verifier=lambda crops: [np.full(len(crops), chance)], proposal_weight=weight
    )
    assert len(found) == count


def test_the_verifier_does_not_make_a_crab_of_anothers_claw():
    def sure_of_large_ones(views):
        scores, offsets = proposer(views)
        return scores * np.where(offsets[..., 2] - offsets[..., 0] > 4, 1, 0.25), offsets

    squares = [(RED, 100, 200, 200), (GREEN, 330, 250, 80), (GREEN, 800, 250, 80)]
    found = find(squares, sure_of_large_ones, verifier=lambda crops: [np.ones(len(crops))], proposal_weight=0.7)
    assert sorted(found.boxes[:, 0]) == pytest.approx([100, 800], abs=5)


@given(st.floats(-180, 180), st.sampled_from([1, 2]))
def test_the_aligner_sees_a_tail_upright_and_its_answer_is_turned_back(degrees, views):
    def aligner(crops):
        """Red marks the hinge and green the tip, and the outline is what is lit."""
        places = [[np.argwhere(crop[..., colour] > 127)[:, ::-1] + 0.5 for colour in range(3)] for crop in crops]
        assert all(tip.mean(axis=0)[1] < hinge.mean(axis=0)[1] - 25 for hinge, tip, _ in places)
        return [
            np.array(
                [
                    [hinge.mean(axis=0), tip.mean(axis=0), *lit[(lit @ ROUND.T).argmax(axis=0)]]
                    for hinge, tip, lit in places
                ]
            )
            / 80
            - 0.5
        ]

    corners = np.array([[0, -90], [60, 70], [-45, 70]]) @ rotation(degrees).T + 300
    axis, pixels = np.array([[0, 50], [0, -50]]) @ rotation(degrees).T + 300, np.zeros((600, 600, 3), np.uint8)
    cv2.fillPoly(pixels, [corners.round().astype(int)], BLUE)
    for place, colour in zip(axis.round().astype(int).tolist(), ((255, 0, 255), (0, 255, 255)), strict=True):
        cv2.circle(pixels, place, 10, colour, -1)
    truth = np.concatenate([bounding_box(corners), axis.ravel()])
    tail = Candidate((truth + np.array([12, -12, 14, 12, -12, 10, 12, 10])).tolist(), 1, 2)
    preprocess = PreprocessConfig(192, 960, (8,), ROI, alignment=RoiRefinement(80, 1.5, views=views))
    info = ModelInfo(CLASSES, preprocess, postprocess=PostprocessConfig(aligned_box_weight=1, aligned_points_weight=1))
    TailAligner(info, aligner).align(pixels, [tail])
    assert tail.shape == pytest.approx(truth, abs=7.5)
