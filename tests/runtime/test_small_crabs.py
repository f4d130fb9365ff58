from dataclasses import replace
from itertools import islice, product

import numpy as np
import pytest

import crabsight
from crabsight.simulation.scenes import draw_scene, write_scene
from crabsight.simulation.videos import adults


def tray(path, width, columns):
    """Drawn crabs in a grid, each `width` of the frame across."""
    rng, pitch = np.random.default_rng(0), 2.4 * width * 1920
    places = [*product(range(columns), range(3 * columns // 4))]
    crabs = [
        replace(crab, x=(column + 0.6) * pitch, y=(row + 0.6) * pitch, width=width * 1920)
        for crab, (column, row) in zip(islice(adults(rng), len(places)), places, strict=True)
    ]
    return write_scene(path, *draw_scene(crabs, 1920, 1440, rng))


@pytest.mark.parametrize(
    ("width", "columns", "warns"), [(1 / 12, 4, False), (1 / 20, 8, True), (1 / 40, 8, True), (1 / 12, 0, False)]
)
def test_every_command_says_when_crabs_are_too_small(tmp_path, caplog, detector, width, columns, warns):
    path = tray(tmp_path / "tray.jpg", width, columns).path
    list(crabsight.detect(path, detector))
    assert ("tray.jpg: crabs are probably too small" in caplog.text) == warns
    assert ("too small" in [note["kind"] for note in crabsight.survey(path, detector)["notes"]]) == warns
    path.with_suffix(".json").unlink()
    assert ("too small" in crabsight.label(path, detector)[0]["reason"]) == warns


def test_a_survey_counts_small_crabs_by_default(tmp_path):
    photo = tray(tmp_path / "tray.jpg", 1 / 20, 8)
    survey = crabsight.survey(photo.path)
    assert (survey["total"], [note["kind"] for note in survey["notes"]]) == (48, ["green crabs"])
