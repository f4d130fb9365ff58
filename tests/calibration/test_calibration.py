import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import crabsight
from crabsight.calibration.board import Board
from crabsight.calibration.mapping import Calibration
from crabsight.calibration.points import read_points
from crabsight.core.files import write_file
from crabsight.core.geometry import rotation
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.camera import SimulatedCamera

CAMERA = SimulatedCamera()


def grid(across, down, margin=60):
    return np.stack(
        np.meshgrid(np.linspace(margin, 1280 - margin, across), np.linspace(margin, 960 - margin, down)), -1
    ).reshape(-1, 2)


def as_robot(mm):
    """A frame that is turned, mirrored and far away, as a robot's is."""
    return (mm * (1, -1)) @ rotation(30).T + (800, -1500)


def write_points(path, pixels, mm):
    write_file(path, "u,v,x_mm,y_mm\n" + "".join(f"{u},{v},{x},{y}\n" for u, v, x, y in np.hstack([pixels, mm])))
    return path


def error_of(path, camera=CAMERA, frame=as_robot, height=0):
    """The 95th percentile in mm, over all of the area in which a line would pick."""
    calibration, mm = Calibration.load(path), camera.to_mm(grid(33, 25, 30))
    pixels = camera.to_pixels(mm, height)
    covered = [calibration.covers(pixel) for pixel in pixels]
    return np.percentile(np.hypot(*(calibration.to_mm(pixels) - frame(mm))[covered].T), 95)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng, picture = tmp_path_factory.mktemp("标定"), np.random.default_rng(0), Board().picture(150)
    write_file(folder / "belt.jpg", encode_jpeg(CAMERA.photograph(picture, 6, rng)))
    for index in range(10):
        moved = replace(CAMERA, turn=tuple(rng.uniform(-0.45, 0.45, 3)), aim=tuple(rng.uniform((50, 30), (200, 145))))
        write_file(folder / "lens" / f"{index}.jpg", encode_jpeg(moved.photograph(picture, 6, rng)))
    write_file(folder / "lens/corner.jpg", encode_jpeg(replace(CAMERA, aim=(-120, -80)).photograph(picture, 6, rng)))
    return folder


def test_from_board_photos_to_the_robots_millimetres_at_the_tails_height(command, photos, tmp_path):
    lens = ("--lens-photos", photos / "lens")
    first = command("calibrate", *lens, "--board-photo", photos / "belt.jpg", "--out", "board.json")
    assert (first.returncode, "corner.jpg: too little" in first.stderr) == (0, True)
    assert error_of(tmp_path / "board.json", frame=lambda mm: mm) < 0.1

    with (tmp_path / "board.corners.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    for row in rows:
        if (number := int(row[0])) in {0, 4, 8, 18, 22, 26, 45, 49, 53}:
            row[3:] = (
                as_robot(25 * np.array([number % 9 + 1, number // 9 + 1]))
                + np.random.default_rng(number).normal(0, 0.05, 2)
            ).tolist()
    with (tmp_path / "board.corners.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    typed = (tmp_path / "board.corners.csv").read_bytes()
    again = ("--board-photo", photos / "belt.jpg", "--points", "board.corners.csv", "--tail-height-mm", 30)
    assert command("calibrate", *lens, *again, "--out", "board.json").returncode == 0
    assert error_of(tmp_path / "board.json", height=30) < 0.3 < 5 < error_of(tmp_path / "board.json")
    assert (tmp_path / "board.corners.csv").read_bytes() == typed
    assert (tmp_path / "board.errors.png").exists()


@pytest.mark.parametrize(
    ("seed", "shape", "lifted_mm"),
    [(0, (4, 4), 0.6), (1, (5, 4), 0.6), (768, (4, 4), 1)],
    ids=["16", "20", "worst known"],
)
def test_touched_points_alone_undo_tilt_and_distortion(tmp_path_factory, seed, shape, lifted_mm):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("points")
    camera = replace(
        CAMERA, turn=tuple(rng.uniform(-0.3, 0.3, 3)), distortion=(rng.uniform(-0.4, 0.2), 0.1, 0.001, 0, 0)
    )
    mm = camera.to_mm(pixels := grid(*shape))
    points = write_points(folder / "points.csv", pixels + rng.normal(0, 0.2, pixels.shape), as_robot(mm))
    measured = crabsight.calibrate(folder / "flat.json", points=points, image_size=camera.size)
    assert error_of(folder / "flat.json", camera) < 0.3
    assert 0.03 < measured["error_mm"]["p95"] < 0.6

    above = camera.distance * np.cos(np.hypot(*camera.turn[:2]))
    crabsight.calibrate(
        folder / "up.json", points=points, image_size=camera.size, tail_height_mm=25, camera_height_mm=above
    )
    assert error_of(folder / "up.json", camera, height=25) < lifted_mm


def test_four_corners_of_a_perfect_camera_are_exact_but_unchecked(command, tmp_path):
    write_points(tmp_path / "points.csv", grid(2, 2, 0), grid(2, 2, 0) / 4)
    result = command("calibrate", "--points", "points.csv", "--image-size", "1280x960", "--out", "c.json")
    assert (result.returncode, "cannot be checked" in result.stderr) == (0, True)
    assert Calibration.load(tmp_path / "c.json").to_mm(np.array([[100, 900]])) == pytest.approx(np.array([[25, 225]]))


@pytest.mark.parametrize("legacy", [False, True])
def test_bought_boards_of_either_pattern_calibrate(tmp_path, legacy):
    board = Board((8, 6), 30, dictionary="5X5_100")
    write_file(
        tmp_path / "belt.jpg",
        encode_jpeg(CAMERA.photograph(board.picture(180, legacy=legacy), 6, np.random.default_rng(0))),
    )
    assert crabsight.calibrate(tmp_path / "c.json", board_photo=tmp_path / "belt.jpg", board=board)["points"] == 35
    assert error_of(tmp_path / "c.json", frame=lambda mm: mm) < 0.3


def test_the_board_prints_at_its_true_size_within_a4(command, tmp_path):
    assert command("calibrate", "--print-board", "board.pdf").returncode == 0
    page = re.search(rb"MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", (tmp_path / "board.pdf").read_bytes())
    assert [float(side) / 72 * 25.4 for side in page.groups()] == pytest.approx([250 + 40, 175 + 30])


def mistyped(mm):
    return mm + np.eye(len(mm), 2, -5) * (8, 0)


@pytest.mark.parametrize(
    ("pixels", "change", "message"),
    [
        (np.linspace((10, 20), (1200, 900), 9), np.copy, "collinear"),
        (np.array([[10, 10], [500, 10], [900, 10], [400, 800]]), np.copy, "collinear"),
        (grid(3, 1), np.copy, "at least 4"),
        (grid(3, 3, -20), np.copy, "outside a frame"),
        (grid(4, 3), mistyped, "Check line 7 first"),
        (grid(2, 2), lambda mm: mm[[0, 1, 3, 2]], "swapped"),
    ],
)
def test_points_that_cannot_be_right_are_refused(tmp_path, pixels, change, message):
    points = write_points(tmp_path / "points.csv", pixels, change(pixels / 4))
    with pytest.raises(crabsight.CrabsightError, match=message):
        crabsight.calibrate(tmp_path / "c.json", points=points, image_size=(1280, 960))
    assert not (tmp_path / "c.json").exists()


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffU, V, X_mm, Y_mm\r\n\r\n1.5, 2, 3, -4\r\n,,,\r\n".encode(),
        "sep=;\nBelt 2\nu;v;x_mm;y_mm\n\uff11.5;2;3;\u22124\n".encode(),
        b"y_mm;x_mm;u;v\n-4;3;1,5;2\n",
        "备注,u,v,x_mm,y_mm\n左上角,1.5,2,3,-4\n未触碰,7,8,,\n".encode("gbk"),
        "u\tv\tx_mm\ty_mm\r\n1.5\t2\t3\t-4\r\n".encode("utf-16"),
    ],
)
def test_points_read_as_spreadsheets_save_them(tmp_path, content):
    write_file(tmp_path / "points.csv", content)
    assert np.hstack(read_points(tmp_path / "points.csv")[1:]).tolist() == [[1.5, 2, 3, -4]]


@pytest.mark.parametrize("row", ["1,5,2,3,4", "1,2,3,", "1,2,nan,4", "1,2,3 mm,4"])
def test_a_row_that_is_not_four_numbers_is_named(tmp_path, row):
    write_file(tmp_path / "points.csv", f"u,v,x_mm,y_mm\n{row}\n")
    with pytest.raises(crabsight.CrabsightError, match="line 2"):
        read_points(tmp_path / "points.csv")


def test_only_a_calibration_is_overwritten_and_a_newer_one_is_refused(tmp_path):
    points = write_points(tmp_path / "points.csv", grid(3, 3), grid(3, 3))
    with pytest.raises(crabsight.CrabsightError, match="not overwritten"):
        crabsight.calibrate(points, points=points, image_size=(1280, 960))
    write_file(tmp_path / "c.json", json.dumps({"format_version": 2}))
    with pytest.raises(crabsight.CrabsightError, match="newer crabsight"):
        Calibration.load(tmp_path / "c.json")
