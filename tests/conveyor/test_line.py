import json
import os
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from belts import BODIES, GATES, TAIL, animals_picked, crab_at, decide, passing, queue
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
from crabsight.core.classes import ObjectClass
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab, draw_crab
from crabsight.simulation.scenes import draw_scene
from crabsight.simulation.videos import SIZE, adults, along_belt, belt_frames, write_video

SPEED = 60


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
        _, *tail = draw_crab(np.zeros((1, 1, 3), np.uint8), replace(crab, x=crab.x + SPEED * result["frame"]), 0)
        assert result["size_mm"] == pytest.approx(crab.width / 4, rel=0.1)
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
        ([crab_at(20), crab_at(90), crab_at(160), *[[]] * 4], "unsure", "its tail showed in one frame only"),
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
        "seen once",
        "belt stops",
        "stops in doubt",
    ],
)
def test_each_crab_gets_exactly_one_result(frames, status, reason):
    (result,) = decide(frames)
    assert (result["status"], result["reason"], result["x_mm"] is None) == (status, reason, status == "unsure")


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


@pytest.mark.parametrize(("top", "reason"), [(470, "crowded"), (560, None)])
def test_a_crab_that_only_a_crop_shows_may_cover_a_hinge(top, reason):
    (result,) = decide([crab_at(600)] * 20, unproposed=[[500, top, 700, top + 200]])
    assert (result["status"], result["reason"]) == ("unsure" if reason else "pick", reason)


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
        ("source = \u201c0\u201d", "as plain English punctuation"),
        ('source = "0"\n[encoder]\nmm_per_count = 0.1', "an encoder needs a modbus_port"),
        ('source = "0"\n[camera]\ngain_db = 3', "genicam:SERIAL"),
        ("[sorting]\ngates = {}", "needs a belt_speed, or an encoder"),
        ("[sorting]\nbelt_speed = 9\ngates.male = [{gate = 1, at_mm = 5, from_mm = 9}]", "bands of male"),
        ('mqtt = "mqtts://a"\nmqtt_ca = "line.toml"', "a PEM file"),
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


def test_a_crab_is_not_taken_for_the_next_one_that_is_coming_in():
    frames = queue(range(0, 1700, 40), pitch=160, count=2)
    frames[5] = [row for row in frames[5] if row[4:] == (1,)]  # the first goes unseen just as the second shows
    assert [result["frame"] > 8 for result in decide(frames)] == [True, True]


def test_crabs_that_have_had_their_result_are_followed_without_being_read():
    rng, detector = np.random.default_rng(1), crabsight.Detector()
    crabs = [
        replace(crab, width=130, x=-150 - 130 * at, y=160 + 210 * (at % 4))
        for at, crab in enumerate(islice(adults(rng), 12))
    ]
    decider = Decider(detector, load_settings(None), flat_calibration(SIZE, 0.25))
    results, most_held = [], 0
    for index, pixels in enumerate(belt_frames(crabs, 30, rng)):
        found, held = decider.look(frame := Frame(index, index / 25, 0, pixels))
        results += [decision.result["status"] for decision in decider.see(frame, found, held)]
        most_held = max(most_held, len(held))
    assert sorted(results) == sorted("flip" if crab.shell_up else "pick" for crab in crabs)
    assert most_held >= 5


@pytest.mark.parametrize("model", ["bundled", Path(__file__).parents[1] / "stored/format-2/run/model.onnx"])
def test_a_crabs_width_does_not_depend_on_its_angle(model):
    photos = [
        draw_scene([DrawnCrab(320, 240, 200, heading, "male", seed=1)], 640, 480, np.random.default_rng(0))[0]
        for heading in (0, 25, 45, 110)
    ]
    calibration = flat_calibration((640, 480), 1)
    widths = [next(crabsight.line([photo] * 9, calibration=calibration, model=model))["size_mm"] for photo in photos]
    assert widths == pytest.approx([200] * 4, rel=0.12)
    assert np.ptp(widths) < (8 if model == "bundled" else 16)


def test_frames_from_a_program_bring_their_own_times_and_may_share_a_buffer(calibration):
    photo, buffer = (
        draw_scene([DrawnCrab(640, 480, 300, 0, "male")], *SIZE, np.random.default_rng(0))[0],
        np.empty((960, 1280, 3), np.uint8),
    )

    def camera(interval):
        for index in range(30):
            buffer[:] = photo if index < 4 else 90
            yield index * interval, buffer

    # The crab vanishes before its frames suffice. Only at the slow rate is it too old to pick by the end.
    for interval, status in ((0.01, "pick"), (0.2, "unsure")):
        (result,) = crabsight.line(camera(interval), calibration=calibration)
        assert (result["status"], result["size_mm"]) == (status, pytest.approx(75, rel=0.1))
    with pytest.raises(crabsight.CrabsightError, match="Frame 1: its time is before"):
        list(crabsight.line([(2.0, photo), (1.0, photo)], calibration=calibration))


def test_a_hinge_is_not_taken_from_the_frame_in_which_a_hand_hides_half_the_tail():
    frames, (clean,) = passing(), decide(passing())
    body, (label, box, score, (hinge, tip)) = frames[clean["frame"]]
    frames[clean["frame"]] = [body, (label, box, score, [[hinge[0], hinge[1] - 35], tip])]
    (result,) = decide(frames)
    assert (result["status"], result["pixel"][1]) == ("pick", clean["pixel"][1])
