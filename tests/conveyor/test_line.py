import json
import os
import time
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from helpers import detections

import crabsight
from crabsight.conveyor.decision import Decider
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.frame_saver import FrameSaver
from crabsight.conveyor.health import Health
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.folder import WatchedFolder
from crabsight.conveyor.sources.interface import Fault, Frame, SourceOptions
from crabsight.conveyor.sources.opencv_camera import without_secrets
from crabsight.core.classes import ObjectClass, class_from_name
from crabsight.core.files import write_file
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.core.photos import encode_jpeg
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.simulation.crab import draw_crab
from crabsight.simulation.videos import SIZE, adults, along_belt, belt_frames, write_video

SPEED = 60
BODIES = tuple(map(class_from_name, ("back", "female", "male")))
TAIL = ObjectClass("tail", "part", points=TAIL_POINTS)
GATES = {"female": {"gate": 1, "at_mm": 900}, "male": {"gate": 2, "at_mm": 1200}, "back": {"gate": 0, "at_mm": 900}}


@pytest.fixture(scope="module")
def belt(tmp_path_factory):
    rng = np.random.default_rng(8)
    crabs = list(along_belt(islice(adults(rng), 8), 2.2, rng))
    return write_video(tmp_path_factory.mktemp("belt") / "belt.mp4", belt_frames(crabs, SPEED, rng)), crabs


def test_a_belt_video_gives_one_result_a_crab_where_it_was_in_that_frame(command, belt, calibration, tmp_path):
    video, crabs = belt
    assert command("line", video, "--calibration", calibration, "--json", "out.jsonl").returncode == 0
    results = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert [(result["id"], result["status"]) for result in results] == [
        (at, "flip" if crab.shell_up else "pick") for at, crab in enumerate(crabs, 1)
    ]
    for result, crab in zip(results, crabs, strict=True):
        body, *tail = draw_crab(np.zeros((1, 1, 3), np.uint8), replace(crab, x=crab.x + SPEED * result["frame"]), 0)
        assert result["size_mm"] == pytest.approx(np.diff(body.outline, axis=0).mean() / 4, rel=0.1)
        if tail:
            assert (result["x_mm"], result["y_mm"]) == pytest.approx(np.divide(tail[0].points["hinge"], 4), abs=3)
            assert abs((result["heading_deg"] - crab.heading + 180) % 360 - 180) < 8
            assert result["sex"] == crab.sex


def test_a_video_of_another_size_gives_no_pick(command, belt, tmp_path):
    flat_calibration((1920, 1080), 0.25).save(tmp_path / "other.json")
    result = command("line", belt[0], "--calibration", "other.json")
    assert (result.returncode, result.stdout, "1280x960" in result.stderr) == (2, "", True)


def test_crabs_of_a_size_that_the_model_never_saw_are_mentioned(detector, caplog):
    health = Health(detector.info)
    for side, expected in ((300, None), (70, "smaller"), (900, "larger")):
        for _ in range(30):
            health.check_sizes(detections(("female", [30, 30, 30 + side, 30 + side])), np.array(SIZE))
        assert health.status()["odd_size"] == expected
    assert "smaller than any that the model trained on" in caplog.text


def crab_at(x, label="female", tail=True, turned=False, y=400, animal=0):
    points = [[x, y + 90], [x, y]]
    rows = [
        (label, np.clip([x - 100, y - 100, x + 100, y + 100], 0, [*SIZE, *SIZE]), 0.9, np.full((2, 2), np.nan), animal)
    ] * (label is not None)
    return rows + [("tail", [x - 40, y, x + 40, y + 90], 0.9, points[::-1] if turned else points)] * (
        tail and 50 < x < 1230
    )


def painted(rows):
    """Each body's box is filled with its animal's own pattern."""
    pixels = np.zeros((*SIZE[::-1], 3), np.uint8)
    for _, (x0, y0, x1, y1), _, _, animal in (row for row in rows if len(row) == 5):
        pattern = np.random.default_rng(animal).integers(256, size=(10, 10, 3), dtype=np.uint8)
        pixels[y0:y1, x0:x1] = cv2.resize(pattern, (200, 200))[: y1 - y0, : x1 - x0]
    return pixels


def decide(frames, classes=(*BODIES, TAIL), area=None, interval=1 / 25, pause=0, **settings):
    """`frames` holds detections, or None where the camera fails. It pauses before the 20th."""
    calibration = flat_calibration(SIZE, 0.25)
    calibration = calibration if area is None else replace(calibration, area=np.array(area))
    decider = Decider(
        ModelInfo(classes, PreprocessConfig(192, 192, (16,))), load_settings(None, **settings), calibration
    )
    decisions = []
    for index, rows in enumerate(frames):
        if rows is None:
            decisions += decider.stop(fault=True)
        else:
            frame = Frame(index, index * interval + pause * (index >= 20), 0, painted(rows))
            decisions += decider.see(frame, detections(*(row[:4] for row in rows)), demand="triggered" in settings)
    return [decision.result for decision in decisions + decider.stop(fault=False)]


def passing(**options):
    return [
        crab_at(x, **{name: value(x) if callable(value) else value for name, value in options.items()})
        for x in range(-60, 1360, 40)
    ]


@pytest.mark.parametrize(
    ("frames", "status", "reason"),
    [
        (passing(), "pick", None),
        (passing(label="back", tail=False), "flip", None),
        (passing(tail=False), "unsure", "no tail shows"),
        (passing(label="back"), "unsure", "which side is up is unclear"),
        (passing(turned=lambda x: x % 80 == 20), "unsure", "its frames disagree"),
        ([crab_at(600)] * 5 + [[]] * 40, "unsure", "it was lost from view"),
        (passing(y=60), "unsure", "never wholly in view"),
        ([crab_at(600)] * 100 + [[]] * 10 + [crab_at(600)] * 100, "pick", None),
        ([crab_at(600, tail=False)] * 200, "unsure", "no tail shows"),
    ],
    ids=[
        "underside",
        "shell up",
        "no tail",
        "contradiction",
        "heading flickers",
        "vanishes",
        "at the side",
        "belt stops",
        "stops in doubt",
    ],
)
def test_each_crab_gets_exactly_one_result(frames, status, reason):
    (result,) = decide(frames)
    assert (result["status"], result["reason"], result["x_mm"] is None) == (status, reason, status == "unsure")


def queue(travels, pitch=500, count=4):
    """Crabs 0 to `count`, on a belt that has moved by each of `travels`. Each has a place of its own across it."""
    places = [[(travel - pitch * animal, animal) for animal in range(count)] for travel in travels]
    return [
        [row for x, animal in own if -90 < x < 1370 for row in crab_at(x, y=400 + animal, animal=animal)]
        for own in places
    ]


def animals_picked(results):
    return [round(result["pixel"][1]) - 490 if result["status"] == "pick" else result["reason"] for result in results]


@pytest.mark.parametrize(
    "frames",
    [
        queue(range(0, 2900, 40)),
        [[] if 15 < index < 22 else rows for index, rows in enumerate(queue(range(0, 2900, 40)))],
        queue([*range(0, 2000, 40), *range(2000, 700, -40), *range(700, 2900, 40)]),
        queue(range(0, 2200, 150), pitch=230),
        [*queue([*range(0, 700, 40), *[700] * 9]), *[[]] * 100, *queue(range(700, 2900, 40))],
        [rows for animal in range(4) for rows in [crab_at(600, y=400 + animal, animal=animal)] * 20 + [[]] * 15],
    ],
    ids=["plain", "hidden", "reversing", "fixed pitch", "stopped and hidden for long", "swapped at a station"],
)
def test_each_of_several_crabs_is_picked_once(frames):
    assert animals_picked(decide(frames)) == [0, 1, 2, 3]


@pytest.mark.parametrize("interval", [0.5, 60])
@pytest.mark.parametrize(
    ("travels", "pitch"), [(range(600, 8000, 2000), 2000), (range(200, 2900, 450), 500)], ids=["station", "belt"]
)
def test_a_fired_camera_has_each_crab_picked_once(travels, pitch, interval):
    assert animals_picked(decide(queue(travels, pitch), interval=interval, triggered=True, tcp_port=0)) == [0, 1, 2, 3]


@pytest.mark.parametrize("pause", [0, 0.8])
def test_a_free_running_camera_that_is_asked_again_does_not_repeat_a_crab(pause):
    assert animals_picked(decide([crab_at(600)] * 30, pause=pause, triggered=True, tcp_port=0)) == [0]


def test_a_fired_camera_does_not_repeat_a_crab_after_a_fault():
    assert animals_picked(decide([crab_at(600), None, crab_at(600)], interval=5, triggered=True, tcp_port=0)) == [0]


@pytest.mark.parametrize("x", [600, 740])
def test_a_crab_that_replaces_another_has_its_own_result(x):
    frames = [crab_at(600)] * 10 + [[]] * 6 + [crab_at(x, "male", animal=1)] * 10
    assert [result["sex"] for result in decide(frames, triggered=True, tcp_port=0)] == ["female", "male"]


@pytest.mark.parametrize(("gap", "clearance", "status"), [(170, 0, "unsure"), (230, 0, "pick"), (230, 20, "unsure")])
def test_a_crab_whose_hinge_is_near_another_is_crowded(gap, clearance, status):
    pair = crab_at(600) + crab_at(600, "back", tail=False, y=400 + gap, animal=1)
    first, second = decide([pair] * 40, clearance_mm=clearance)[:: -1 if status == "unsure" else 1]
    assert (first["status"], first["reason"], second["status"]) == (
        status,
        "crowded" if status == "unsure" else None,
        "flip",
    )


@pytest.mark.parametrize(("other", "statuses"), [("male", {"unsure"}), ("female", {"sort"})])
def test_crabs_abreast_are_sorted_only_to_one_gate(other, statuses):
    frames = [first + second for first, second in zip(passing(), passing(label=other, y=700, animal=1), strict=True)]
    assert {result["status"] for result in decide(frames, sorting={"belt_speed": 250, "gates": GATES})} == statuses


def test_doubts_before_the_calibrated_area_do_not_count():
    frames = [crab_at(300, tail=False)] * 60 + [crab_at(x) for x in range(300, 1360, 30)]
    assert animals_picked(decide(frames, area=[[700, 0], [1280, 0], [1280, 960], [700, 960]])) == [0]


def test_a_pick_waits_for_the_calibrated_area_and_is_never_outside_it():
    (inside,) = decide(passing(), area=[[700, 0], [1280, 0], [1280, 960], [700, 960]])
    (outside,) = decide(passing(), area=[[0, 0], [1280, 0], [1280, 200], [0, 200]])
    assert (inside["status"], inside["x_mm"] > 159) == ("pick", True)
    assert (outside["status"], outside["reason"]) == ("unsure", "outside the calibrated area")


@pytest.mark.parametrize(("after", "statuses"), [(0, ["pick", "pick"]), (2, ["pick", "unsure", "pick"])])
def test_a_crab_is_not_picked_twice_across_a_camera_fault(after, statuses):
    frames = [crab_at(600)] * 10 + [None] * 3 + [crab_at(600, animal=after)] * 50 + [[]] * 40 + passing(animal=1)
    assert [result["status"] for result in decide(frames)] == statuses


def test_a_model_without_points_picks_only_when_told_to_take_the_centre():
    frames = [[row[:3] for row in rows] for rows in passing(label=None)]
    boxes_only = (replace(TAIL, points=()),)
    assert [result["status"] for result in decide(frames, boxes_only)] == ["unsure"]
    (result,) = decide(frames, boxes_only, target="box-centre")
    assert (result["status"], result["y_mm"], result["heading_deg"], result["size_mm"]) == ("pick", 111.25, None, None)


def test_sorting_gives_a_gate_and_the_time_until_the_crab_reaches_it():
    sorting = {"belt_speed": 250, "gates": GATES | {"unsure": {"gate": 9, "at_mm": 1500}}}
    (male,) = decide(passing(label="male"), sorting=sorting)
    assert (male["status"], male["gate"], male["delay_ms"]) == ("sort", 2, (1200 - male["x_mm"]) * 4)
    (doubtful,) = decide(passing(label=lambda x: "male" if x % 80 == 20 else "female"), sorting=sorting)
    assert (doubtful["status"], doubtful["gate"]) == ("unsure", 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modbus_prot = 502", "setting modbus_prot: there is no such setting"),
        ("modbus_port = 70000", "setting modbus_port: input should be less"),
        ("triggered = true", "triggered needs a modbus_port"),
        ('mqtt = "mqtt://me:s3cret@host:port"', "setting mqtt: write it as"),
        ('model = "C:\\Users\\me"', "single quotes"),
        ("[sorting]\nbelt_speed = 0\ngates = {}", "setting sorting.belt_speed"),
        ("[sorting]\nbelt_speed = 9\ngates.male = {gate = 1, at_mm = 5}", "'back' has no gate"),
        ('[sorting]\nbelt_speed = 9\ngates."公" = {gate = 1, at_mm = 5}', "no class '公'"),
        ('source = "nothing.mp4"', "no such video"),
        ('source = "."\nkeep = "kept"', "keep lies in the watched folder"),
        ('source = "."\nhost = "0.0.0.0"\ntcp_port = 0', "name the model"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_starts(tmp_path, calibration, text, message):
    write_file(tmp_path / "line.toml", text.encode("gbk"))
    with pytest.raises(crabsight.CrabsightError, match=message) as raised:
        next(crabsight.line(settings=tmp_path / "line.toml", calibration=calibration))
    assert "s3cret" not in str(raised.value)


def test_the_boards_millimetres_are_served_only_on_request():
    board = replace(flat_calibration(SIZE, 0.25), measured={"millimetres_of": "board"})
    with pytest.raises(crabsight.CrabsightError, match="board_millimetres"):
        crabsight.line([], calibration=board, tcp_port=0)
    assert [*crabsight.line([], calibration=board, tcp_port=0, board_millimetres=True)] == []


def test_a_single_photo_gets_its_results(drawn):
    results = crabsight.line(drawn[2].path, calibration=flat_calibration((640, 480), 1))
    assert sorted(result["label"] for result in results) == sorted(
        shape.label for shape in drawn[2].objects if not shape.points
    )


def test_a_settings_file_may_name_a_shipped_model(tmp_path):
    write_file(tmp_path / "line.toml", 'model = "general"')
    assert crabsight.Detector(load_settings(tmp_path / "line.toml").model).is_shipped


def test_flags_override_the_file_whose_paths_count_from_its_folder(tmp_path):
    write_file(tmp_path / "line.toml", "\ufeffsource = 0\ncalibration = 'c.json'\ntcp_port = 1\njson = 'log.jsonl'")
    settings = load_settings(tmp_path / "line.toml", tcp_port=2, calibration=None)
    assert (settings.source, settings.calibration, settings.tcp_port) == ("0", tmp_path / "c.json", 2)
    assert settings.json_file == tmp_path / "log.jsonl"


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://me:s3cret@cam:554/a", "rtsp://cam"),
        ("rtsp://cam/user=me&password=s3cret", "rtsp://cam"),
        ("rtsp://me:s3@c/r#et@cam/a", "rtsp://..."),
        ("rtsp://cam/a?password=s3@cret", "rtsp://..."),
        ("me:s3cret@cam/a", "cam"),
    ],
)
def test_at_most_a_cameras_host_is_shown(source, shown):
    assert without_secrets(source) == shown


def test_a_watched_folder_gives_each_new_photo_once(tmp_path):
    first, second = (
        encode_jpeg(np.random.default_rng(seed).integers(256, size=(48, 64, 3), dtype=np.uint8)) for seed in (0, 1)
    )
    write_file((folder := tmp_path / "camera") / "old.jpg", first)
    items = WatchedFolder(str(folder), SourceOptions(SIZE)).frames()

    def arrivals():
        return [
            item.index if isinstance(item, Frame) else "fault"
            for item in islice(items, 5)
            if isinstance(item, Frame | Fault)
        ]

    (folder / "image.jpg").write_bytes(first[:900])
    assert arrivals() == []  # it is still being copied
    for content, expected in ((first, [0]), (first, []), (second, [1])):
        (folder / "image.jpg").write_bytes(content)
        assert arrivals() == expected
    (folder / "done").mkdir()
    (folder / "image.jpg").rename(folder / "done/0001.jpg")
    assert arrivals() == []
    write_file(folder / "black.jpg", encode_jpeg(np.zeros((48, 64, 3), np.uint8)))
    assert arrivals() == ["fault"] * 5
    write_file(folder / "good.jpg", first)
    assert arrivals() == [3]
    folder.rename(tmp_path / "away")
    assert "fault" in arrivals()
    (tmp_path / "away").rename(folder)
    assert arrivals() == []


def test_lone_crabs_that_move_more_than_their_own_length_a_frame_get_their_results():
    frames = [rows for _ in range(5) for rows in [*(crab_at(x) for x in range(130, 1200, 240)), [], [], []]]
    assert [result["status"] for result in decide(frames)] == ["pick"] * 5


def test_kept_frames_stay_within_the_quota_and_corrected_ones_are_never_deleted(tmp_path, detector):
    pixels = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    found = detections(*(row[:4] for row in crab_at(100, y=100)))
    FrameSaver(tmp_path, 0.2).keep(Frame(0, 0, 0, pixels), found, "unsure")
    (first,) = tmp_path.glob("*.json")
    os.utime(first, (time.time() + 60,) * 2)
    saver = FrameSaver(tmp_path, 0.2)
    for index in range(1, 20):
        saver.keep(Frame(index, 0, 0, pixels), found, "sample")
    assert 100_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert (first.exists(), len(list(tmp_path.glob("*_frame_19.*")))) == (True, 2)
    assert {shape["label"] for shape in json.loads(first.read_bytes())["shapes"]} == {"female", "tail", "hinge", "tip"}


def test_the_demo_runs_a_drawn_belt_with_a_plc_and_keeps_frames(command, tmp_path):
    result = command("line", "--demo", "--crabs", 2, "--keep", "kept")
    assert (result.returncode, len(result.stdout.splitlines()), result.stderr.count("PLC: crab")) == (0, 2, 2)
    assert len(list((tmp_path / "kept").glob("*_sample_frame_0.*"))) == 2


def test_a_second_class_of_part_does_not_stop_picking():
    frames = [[*rows, ("mouth", np.tile(rows[0][1][:2], 2) + np.array([20, 5, 50, 25]), 0.9)] for rows in passing()]
    (result,) = decide(frames, (*BODIES, TAIL, ObjectClass("mouth", "part")))
    assert result["status"] == "pick"
