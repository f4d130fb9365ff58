import csv
import json
import shutil
import struct
import zipfile
from collections import Counter
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crabsight
from crabsight.core.classes import class_from_name
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.core.video import Video
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene
from crabsight.simulation.videos import adults, along_belt, belt_frames, juveniles, tank_frames, write_video
from crabsight.surveys.corrections import corrected, write_corrections
from crabsight.surveys.summary import summarised, wilson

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
    assert survey["size_mm"]["median"] == pytest.approx(
        0.25 * 0.95 * np.median([crab.width for crab in crabs]), rel=0.1
    )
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
    assert f"breaks off after {survey['views'][0]['frames']} frames" in result.stderr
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


def test_corrections_change_the_totals_and_become_labels(tank, detector, tmp_path):
    survey = crabsight.survey(tank, "bundled", relative_to=tank.parent)
    female = next(crab for crab in survey["crabs"] if crab["label"] == "female")
    changed = corrected(survey, female["id"], "male")
    assert (changed["counts"]["male"], corrected(changed, female["id"], None)["total"]) == (3, 4)
    shutil.move(write_corrections(changed, tank.parent, detector), tmp_path / "labels.zip")
    with zipfile.ZipFile(tmp_path / "labels.zip") as archive:
        shapes = json.loads(archive.read(f"tank_frame_{female['frame']:06d}.json"))["shapes"]
    assert Counter(shape["label"] for shape in shapes if shape["label"] in BODIES) == {"male": 3, "female": 2}


def survey_of(precocious, normal, unsure, limit, names=("早熟母", "非早熟"), complete=True):
    kinds = [(names[0], False)] * precocious + [(names[1], False)] * normal + [(names[1], True)] * unsure
    crabs = [{"label": label, "unsure": doubt, "size_mm": None} for label, doubt in kinds]
    classes = {name: vars(class_from_name(name)) for name in names}
    return summarised({"crabs": crabs, "classes": classes, "limit_percent": limit, "notes": [], "complete": complete})


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [((5, 195, 0), "pass"), ((5, 195, 10), "undecided"), ((1, 19, 0), "undecided"), ((40, 160, 10), "fail")],
)
def test_the_verdict_follows_the_interval_with_unsure_crabs_either_way(counts, verdict):
    assert survey_of(*counts, limit=10)["verdict"] == verdict
    assert survey_of(*counts, limit=10, complete=False)["verdict"] == "undecided"


def test_a_model_without_a_normal_class_gives_counts_but_no_share():
    survey = survey_of(3, 4, 0, 10, names=("早熟母", "公"))
    assert (survey["by_sex"], survey["precocious_share"], survey["verdict"]) == (
        {"female": 3, "male": 4},
        None,
        "undecided",
    )


def test_wilson_matches_a_published_example():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 20))
def test_the_interval_holds_the_share_and_only_widens_with_unsure_crabs(precocious, normal, unsure):
    share = survey_of(precocious, normal, unsure, None)["precocious_share"]
    assert 0 <= share["low"] <= share["percent"] <= share["high"] <= 100
    for some in (0, unsure):
        settled = survey_of(precocious + some, normal + unsure - some, 0, None)["precocious_share"]
        assert share["low"] <= settled["low"] <= settled["high"] <= share["high"]


def test_drawn_juveniles_have_the_share_asked_for_and_names_that_say_what_they_are():
    crabs = juveniles(40, 0.25, np.random.default_rng(0))
    meanings = [class_from_name(crab.label) for crab in crabs]
    assert [(meaning.sex, meaning.maturity) for meaning in meanings] == [(crab.sex, crab.maturity) for crab in crabs]
    assert sum(meaning.maturity == "precocious" for meaning in meanings) == 10
