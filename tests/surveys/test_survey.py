import csv
import json
import re
import shutil
import struct
import zipfile
from collections import Counter
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

import crabsight
from crabsight.core.classes import class_from_name
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.core.video import Video
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene
from crabsight.simulation.videos import adults, along_belt, belt_frames, juveniles, tank_frames, write_video
from crabsight.surveys.corrections import corrected, write_corrections
from crabsight.surveys.marker import marker_picture

BODIES = ("back", "female", "male")
# The bundled model knows no juveniles, so its males stand in for precocious ones.
AS_JUVENILES = {"male": "male,precocious", "female": "female,normal"}
TANK = [
    DrawnCrab(x, y, 235, 40 * at, ("female", "male")[at % 2], seed=at)
    for at, (x, y) in enumerate([(280, 260), (1000, 260), (300, 700), (980, 700), (640, 480)])
]


def tally(labels):
    return dict.fromkeys(BODIES, 0) | Counter(labels)


@pytest.fixture(scope="module")
def belt(tmp_path_factory):
    rng = np.random.default_rng(5)
    crabs = list(along_belt(islice(adults(rng), 7), 2.2, rng))
    return write_video(tmp_path_factory.mktemp("belt") / "传送带.mp4", belt_frames(crabs, 60, rng, shake=3)), crabs


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("tank") / "tank.mp4", tank_frames(TANK, 24, np.random.default_rng(0)))


def test_photos_are_separate_samples_and_only_bodies_count(command, drawn, drawn_folder, tmp_path):
    result = command("survey", drawn_folder, "--json", "survey.json")
    survey = json.loads((tmp_path / "survey.json").read_bytes())
    assert result.returncode == 0
    assert survey["counts"] == pytest.approx(
        tally(shape.label for photo in drawn for shape in photo.objects if shape.label != "tail"), abs=1
    )
    assert (survey["mode"], survey["precocious_share"]) == ("samples", None)
    assert "separate samples" in result.stdout
    assert "cannot give a precocious share" in result.stdout


def test_a_belt_video_counts_each_crab_once_and_writes_every_file(belt, tmp_path):
    video, crabs = belt
    survey = crabsight.survey(
        video, "bundled", out=tmp_path, roles=AS_JUVENILES, limit=1, mm_per_pixel=0.25, language="zh"
    )
    assert (survey["mode"], survey["counts"], survey["unsure"]) == ("belt", tally(crab.label for crab in crabs), 0)
    assert survey["verdict"] == "fail"
    assert survey["size_mm"]["median"] == pytest.approx(0.25 * np.median([crab.width for crab in crabs]), rel=0.1)
    assert sum(1 for _ in Video(tmp_path / "传送带.surveyed.mp4")) == survey["views"][0]["frames"]
    report = (tmp_path / "report.html").read_text("utf-8")
    assert (report.count("data:image/jpeg"), "不合格" in report) == (survey["counts"]["male"], True)
    with pytest.raises(crabsight.CrabsightError, match="never overwritten"):
        crabsight.survey(video, out=tmp_path)


def test_photos_of_a_belt_are_frames_in_order_of_their_numbers(belt, tmp_path):
    for index, frame in enumerate(Video(belt[0])):
        write_file(tmp_path / f"{index}.jpg", encode_jpeg(frame))
    assert crabsight.survey(tmp_path, "bundled", mode="belt")["counts"] == tally(crab.label for crab in belt[1])


def test_a_tank_video_is_recognised_and_two_of_it_are_not_added_up(tank, tmp_path):
    survey = crabsight.survey(tank, "bundled")
    assert (survey["mode"], survey["counts"]) == ("tank", tally(crab.label for crab in TANK))
    assert crabsight.survey([tank, shutil.copy(tank, tmp_path)], "bundled", mode="tank")["total"] == 5


def test_photos_of_one_tank_are_not_silently_taken_as_samples(tmp_path):
    for index, frame in enumerate(islice(tank_frames(TANK, 24, np.random.default_rng(0)), 0, None, 10)):
        write_file(tmp_path / f"{index}.jpg", encode_jpeg(frame))
    options = {"roles": AS_JUVENILES, "limit": 99}
    assumed, told, tank = (
        crabsight.survey(tmp_path, "bundled", mode=mode, **options) for mode in (None, "samples", "tank")
    )
    assert ("one tank" in [note["kind"] for note in assumed["notes"]], assumed["verdict"]) == (True, "undecided")
    assert (told["total"], told["verdict"], tank["total"]) == (15, "pass", 5)


def test_a_truncated_video_is_counted_so_far_and_marked_incomplete(command, belt, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "whole.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 15, (1280, 960))
    for frame in Video(belt[0]):
        writer.write(frame[..., ::-1])
    writer.release()
    whole = (tmp_path / "whole.avi").read_bytes()
    (tmp_path / "cut.avi").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "broken.jpg").write_bytes(b"nothing")
    result = command("survey", "cut.avi", "broken.jpg", "--model", "bundled", "--json", "survey.json")
    survey = json.loads((tmp_path / "survey.json").read_bytes())
    assert (result.returncode, survey["complete"]) == (1, False)
    assert f"only {survey['views'][0]['frames']} frames" in result.stderr
    assert 2 <= survey["total"] <= 5
    assert "broken.jpg" in result.stderr


def test_a_phone_video_is_turned_by_its_rotation_tag(tank, tmp_path):
    upright, turned = (
        struct.pack(">9i", *(value << 16 for value in matrix), 0, 0, 0, 1 << 30)
        for matrix in ((1, 0, 0, 0, 1), (0, 1, 0, -1, 0))
    )
    before, _, after = tank.read_bytes().rpartition(upright)  # the track's matrix, which follows the movie's
    (tmp_path / "phone.mp4").write_bytes(before + turned + after)
    assert next(iter(Video(tmp_path / "phone.mp4"))).shape == (1280, 960, 3)
    assert crabsight.survey(tmp_path / "phone.mp4", "bundled")["total"] == 5


def test_names_stay_text_in_the_csv_and_the_report(tmp_path):
    photo = encode_jpeg(draw_scene([replace(TANK[4], width=380)], 1280, 960, np.random.default_rng(0))[0])
    write_file(tmp_path / "in" / "=SUM(1)母蟹&amp;.jpg", photo)
    crabsight.survey(tmp_path / "in", out=tmp_path / "out", relative_to=tmp_path / "in")
    assert crabsight.survey(tmp_path)["total"] == 1  # not its own crop too
    assert (tmp_path / "out/crabs.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "out/crabs.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["File"] == "'=SUM(1)母蟹&amp;.jpg"
    assert "母蟹&amp;amp;" in (tmp_path / "out/report.html").read_text("utf-8")


def test_corrections_change_the_totals_and_become_labels(tank, tmp_path):
    survey = crabsight.survey(tank, "bundled", relative_to=tank.parent)
    female = next(crab for crab in survey["crabs"] if crab["label"] == "female")
    changed = corrected(survey, {female["id"]: "male"})
    assert (changed["counts"]["male"], corrected(changed, {female["id"]: None})["total"]) == (3, 4)
    shutil.move(write_corrections(changed, tank.parent), tmp_path / "labels.zip")
    with zipfile.ZipFile(tmp_path / "labels.zip") as archive:
        shapes = json.loads(archive.read(f"tank_frame_{female['frame']:06d}.json"))["shapes"]
    assert Counter(shape["label"] for shape in shapes if shape["label"] in BODIES) == {"male": 3, "female": 2}


def test_drawn_juveniles_have_the_share_asked_for_and_names_that_say_what_they_are():
    crabs = juveniles(40, 0.25, np.random.default_rng(0))
    meanings = [class_from_name(crab.label) for crab in crabs]
    assert [(meaning.sex, meaning.maturity) for meaning in meanings] == [(crab.sex, crab.maturity) for crab in crabs]
    assert sum(meaning.maturity == "precocious" for meaning in meanings) == 10


def test_a_photo_counts_once_however_it_was_copied_but_a_fixed_scene_does_not(tmp_path):
    def photo(crab):
        return draw_scene([*TANK[:2], crab], 1280, 960, np.random.default_rng(0))[0]

    first = photo(TANK[4])
    write_file(tmp_path / "a.jpg", encode_jpeg(first, 95))
    write_file(tmp_path / "b copy.jpg", encode_jpeg(first, 95))
    write_file(tmp_path / "c chat.jpg", encode_jpeg(cv2.resize(first, (800, 600), interpolation=cv2.INTER_AREA), 45))
    write_file(tmp_path / "d other.jpg", encode_jpeg(photo(replace(TANK[4], seed=9, heading=130)), 95))
    write_video(tmp_path / "a.MOV", [first] * 20)  # a Live Photo
    crabsight.detect(tmp_path / "a.jpg", out=tmp_path)
    survey = crabsight.survey(tmp_path, "bundled", mode="samples", relative_to=tmp_path)
    assert [view["source"] for view in survey["views"]] == ["a.jpg", "d other.jpg"]
    assert {"kind": "copies", "file": "b copy.jpg", "count": 3} in survey["notes"]
    assert len(crabsight.label(tmp_path, "bundled", out=tmp_path / "out", frames=1)) == 5


def test_a_recording_in_several_files_is_one_belt_but_two_recordings_are_two(belt, tmp_path):
    frames = list(Video(belt[0]))
    for number, start in enumerate(range(0, len(frames), 23), 8):
        write_video(tmp_path / f"parts/{number}.mp4", frames[start : start + 23])
    assert crabsight.survey(tmp_path / "parts", "bundled", mode="belt")["total"] == 7
    halves = [write_video(tmp_path / f"{start}.mp4", frames[start : start + 30]) for start in (10, 60)]
    together, *apart = (crabsight.survey(files, "bundled", mode="belt")["total"] for files in (halves, *halves))
    assert together == sum(apart)


def test_a_pan_across_a_tank_and_back_gives_no_verdict(tmp_path):
    wide = draw_scene(
        [replace(TANK[at % 2], x=300 + 400 * at, y=480) for at in range(6)], 2600, 960, np.random.default_rng(0)
    )[0]
    video = write_video(
        tmp_path / "pan.mp4", (wide[:, left : left + 1280] for left in [*range(0, 1300, 65), *range(1300, 0, -65)])
    )
    survey = crabsight.survey(video, "bundled", roles=AS_JUVENILES, limit=99)
    assert (survey["mode"], survey["notes"][0]["kind"], survey["verdict"]) == ("tank", "panned", "undecided")


def test_a_slow_model_skips_frames_and_counts_the_same(tank):
    detector, calls = crabsight.Detector("general"), []
    detector._pipeline.predict = lambda *given, predict=detector._pipeline.predict: calls.append(1) or predict(*given)
    survey = crabsight.survey(tank, detector)
    assert (survey["total"], survey["views"][0]["frames"], len(calls) < 13) == (5, 24, True)


def test_a_printed_marker_gives_widths(command, tmp_path):
    photo = draw_scene(TANK[:2], 1280, 960, np.random.default_rng(0))[0]
    write_file(tmp_path / "in/without.jpg", encode_jpeg(photo[:, ::-1]))
    photo[650:850, 100:300] = np.pad(marker_picture(140), 30, constant_values=255)[..., None]
    write_file(tmp_path / "in/with.jpg", encode_jpeg(photo))
    survey = crabsight.survey(tmp_path / "in", "bundled")
    assert [crab["size_mm"] for crab in survey["crabs"]] == [*[pytest.approx(235 * 40 / 140, rel=0.07)] * 2, None, None]
    assert survey["notes"][0]["kind"] == "no marker"
    assert command("survey", "--print-marker", "marker.pdf").returncode == 0
    side = float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "marker.pdf").read_bytes())[1]) * 25.4 / 72
    assert side * 7 / 11 == pytest.approx(40, abs=0.05)


def test_corrections_reach_every_total_and_label(tmp_path):
    for name, crabs in (("a", TANK[:3]), ("b", TANK[2:]), ("c", TANK[4:])):
        write_file(tmp_path / f"{name}.jpg", encode_jpeg(draw_scene(crabs, 1280, 960, np.random.default_rng(0))[0]))
    survey = crabsight.survey(tmp_path, "bundled", mode="tank", relative_to=tmp_path)
    changed = corrected(survey, {1: None, 2: "back", 7: None})
    assert [view["crabs"] for view in changed["views"]] == [2, 3, 0]
    assert {crab["source"] for crab in changed["crabs"]} == {"b.jpg"}
    shutil.move(write_corrections(changed, tmp_path), tmp_path / "labels.zip")
    first, emptied = crabsight.read_dataset(tmp_path / "labels.zip").photos
    assert ([shape.label for shape in first.objects], emptied.objects) == (
        ["back", survey["crabs"][2]["label"], "tail"],
        (),
    )


def test_a_hand_check_comes_back_through_its_sheet(command, drawn_folder, tmp_path):
    before = crabsight.survey(drawn_folder, "bundled", out=tmp_path / "s", roles=AS_JUVENILES, limit=20, batch="<七号>")
    with (tmp_path / "s/hand-check.csv").open(encoding="utf-8-sig") as file:
        numbers = [row["Number"] for row in csv.DictReader(file)]
    assert len(numbers) == (tmp_path / "s/hand-check.html").read_text("utf-8").count("data:image/jpeg") > 20
    write_file(
        tmp_path / "s/hand-check.csv",
        ("编号,类别\n" + "".join(f"{number},正常\n" for number in numbers[:20])).encode("gbk"),
    )
    assert command("review", "s", "--json", "after.json", "--language", "zh").returncode == 0
    after = json.loads((tmp_path / "after.json").read_bytes())
    assert (before["share_basis"]["method"], after["share_basis"]["checked"]) == ("as counted", 20)
    assert after["precocious_share"]["percent"] == 0 < before["precocious_share"]["low"]
    report = (tmp_path / "s/report.html").read_text("utf-8")
    assert all(words in report for words in ("&lt;七号&gt;", "随机抽出 20 只", "经人工更正", after["date"][:10]))
    assert crabsight.review(tmp_path / "s") == after
    with pytest.raises(crabsight.CrabsightError, match="judged as 'big'"):
        crabsight.review(tmp_path / "s", corrections={1: "big"})
