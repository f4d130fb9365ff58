import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import crabsight
from crabsight.calibration.board import Board
from crabsight.conveyor.decision import Decider
from crabsight.conveyor.demo import flat_calibration
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab, draw_crab
from crabsight.simulation.scenes import draw_scene, write_scene
from crabsight.simulation.videos import SIZE, adults, along_belt, belt_frames, write_video

SPEED = 60


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Five crabs, with every twelfth frame labelled, so that most are labelled twice."""
    rng, folder = np.random.default_rng(8), tmp_path_factory.mktemp("accept")
    crabs = list(along_belt(islice(adults(rng), 5), 2.2, rng))
    frames = list(belt_frames(crabs, SPEED, rng))
    for index in range(0, len(frames), 12):
        moved = [replace(crab, x=crab.x + SPEED * index) for crab in crabs]
        shapes = [
            draw_crab(np.zeros((1, 1, 3), np.uint8), crab, group)
            for group, crab in enumerate(moved)
            if 0 < crab.x < 1280
        ]
        write_scene(
            folder / f"belt_frames/belt_frame_{index:06d}.jpg",
            frames[index],
            tuple(shape for own in shapes for shape in own),
        )
    return write_video(folder / "belt.mp4", frames)


def test_a_labelled_video_gives_a_report_to_sign(command, video, calibration, tmp_path):
    result = command("accept", video, "--calibration", calibration, "--language", "zh", "--json", "figures.json")
    summary = json.loads((tmp_path / "figures.json").read_bytes())
    assert (result.returncode, summary["crabs"], summary["right"]["count"]) == (0, 5, 5)
    assert summary["missed"] == {"count": 0, "of": 5, "percent": 0, "low": 0, "high": 43.4}
    assert 0 < summary["repeatability_mm"]["median"] < summary["error_mm"]["max"] < 3
    assert summary["error_deg"]["max"] < 8
    assert "签名" in (tmp_path / "crabsight-acceptance.html").read_text("utf-8")


def test_a_line_that_picks_twice_or_not_at_all_is_caught(video, calibration, monkeypatch):
    copies, see = iter([2, 0, 1, 1, 1]), Decider.see
    monkeypatch.setattr(Decider, "see", lambda *given: [own for own in see(*given) for _ in range(next(copies))])
    summary = crabsight.accept(video, calibration=calibration, out=None)
    assert [summary[name]["count"] for name in ("right", "double", "missed", "wrong")] == [3, 1, 1, 0]


def test_photos_show_wrong_picks_in_millimetres(calibration, tmp_path):
    for name, x in (("right", 640), ("off", 680), ("unlabelled", None)):
        crab = DrawnCrab(640, 480, 300, 30, "male", seed=x or 1)
        shapes = draw_crab(np.zeros((1, 1, 3), np.uint8), replace(crab, x=x), 0) if x else ()
        write_scene(
            tmp_path / f"photos/{name}.jpg", draw_scene([crab], *SIZE, np.random.default_rng(x))[0], tuple(shapes)
        )
    summary = crabsight.accept(tmp_path / "photos", calibration=calibration, out=tmp_path / "report.html")
    assert (summary["right"]["count"], summary["wrong"]["count"], summary["wrong"]["of"]) == (1, 2, 3)
    assert summary["error_mm"]["max"] == pytest.approx(10, abs=2)
    assert (tmp_path / "report.html").read_text("utf-8").count("data:image/jpeg") == 2


@pytest.mark.parametrize(("mm_a_pixel", "low", "high"), [(0.25, 0, 0.2), (0.255, 2, 3)])
def test_a_calibration_is_rechecked_against_the_board_and_touched_points(tmp_path, mm_a_pixel, low, high):
    board = np.pad(Board().picture(100), [(100, 160), (200, 80)], constant_values=255)
    write_file(photo := tmp_path / "board.jpg", encode_jpeg(np.dstack([board] * 3)))
    write_file(points := tmp_path / "points.csv", "u,v,x_mm,y_mm\n400,300,100,75\n")
    flat_calibration(SIZE, mm_a_pixel).save(path := tmp_path / "camera.json")
    summary = crabsight.accept(calibration=path, board_photo=photo, points=points, out=tmp_path / "report.html")
    assert all(low <= summary[name]["max"] < high for name in ("board_error_mm", "points_error_mm"))


def test_a_models_own_labels_or_another_cameras_photos_are_refused(drawn_folder, calibration, tmp_path):
    with pytest.raises(crabsight.CrabsightError, match="not 1280x960"):
        crabsight.accept(drawn_folder, calibration=calibration, out=None)
    write_file(
        tmp_path / "photos/a.jpg",
        encode_jpeg(draw_scene([DrawnCrab(640, 480, 300, 0, "male")], *SIZE, np.random.default_rng(0))[0]),
    )
    crabsight.label(tmp_path / "photos", model="bundled")
    with pytest.raises(crabsight.CrabsightError, match="a model's own"):
        crabsight.accept(tmp_path / "photos", calibration=calibration, out=None)
