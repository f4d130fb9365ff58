import shutil

import cv2
import numpy as np
from helpers import contents, save_labelme, shape

import crabsight
from crabsight.core.files import write_file
from crabsight.core.matching import Matching
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.core.video import writing_video
from crabsight.data.reader import read_dataset
from crabsight.labelling.key_frames import key_frames
from crabsight.simulation.scenes import draw_belt


def underside(drawn):
    return next(photo for photo in drawn if photo.truth.labels.tolist() == ["male", "tail"])


def test_proposals_go_only_where_there_are_no_labels(detector, drawn, tmp_path):
    photo = underside(drawn)
    for name in ("new.jpg", "broken.jpg", "images/yolo.jpg"):
        write_file(tmp_path / name, photo.path.read_bytes())
    write_file(tmp_path / "broken.json", "{ half saved")
    write_file(tmp_path / "labels/yolo.txt", "0 0.5 0.5 0.2 0.2")
    write_file(tmp_path / "belt.jpg", encode_jpeg(draw_belt(640, 480, np.random.default_rng(0))))
    before = contents(tmp_path)
    results = crabsight.label(tmp_path, detector)
    assert [result["photo"].rpartition("/")[2] for result in results] == ["belt.jpg", "new.jpg"]
    assert before.items() <= contents(tmp_path).items()
    assert crabsight.label(tmp_path, detector) == []

    dataset = read_dataset(tmp_path)
    photos = {photo.name: photo for photo in dataset.photos}
    assert "belt.jpg" not in photos  # nobody has confirmed that it is empty
    assert [problem.kind for problem in dataset.problems].count("unchecked proposal") == 2
    assert sorted(Matching.of(photo.truth, photos["new.jpg"].truth).outcomes) == [("male", "male"), ("tail", "tail")]
    assert {(shape.group, len(shape.points)) for shape in photos["new.jpg"].objects} == {("1", 0), ("1", 2)}


def test_extending_keeps_the_users_shapes_and_adds_the_rest(command, drawn, tmp_path):
    photo = underside(drawn)
    corners = (photo.objects[1].box.reshape(2, 2).round() + 3).tolist()
    save_labelme(tmp_path / "data/a.json", shape("蟹尾", corners))
    shutil.copy(photo.path, tmp_path / "data/a.jpg")
    before = contents(tmp_path / "data")
    assert command("label", "data", "--extend").returncode == 2
    assert command("label", "data", "--extend", "--out", "more").returncode == 0
    tail, body = read_dataset(tmp_path / "more").photos[0].objects
    assert (tail.label, tail.outline.tolist(), set(tail.points)) == ("蟹尾", corners, {"hinge", "tip"})
    assert (body.label, body.group) == ("male", tail.group)
    assert contents(tmp_path / "data") == before


def test_key_frames_are_one_sharp_frame_of_each_view(detector, drawn, tmp_path):
    with writing_video(video := tmp_path / "tank.mp4", 10) as append:
        for photo in drawn[:4]:
            pixels = read_photo(photo.path).pixels
            for frame in range(15):
                append(pixels if frame % 5 == 3 else cv2.blur(pixels, (15, 15)))
    numbers = [number for number, _ in key_frames(video, 30)]
    assert [(number // 15, number % 5) for number in numbers] == [(view, 3) for view in range(4)]
    assert len(crabsight.label(video, detector, frames=2)) == len(list(tmp_path.glob("tank_frames/*.json"))) == 2


def test_a_proposal_never_outranks_labels_in_a_folder_nearby(detector, drawn, tmp_path):
    write_file(tmp_path / "images/train/a.jpg", drawn[0].path.read_bytes())
    write_file(tmp_path / "labels/train/a.txt", "0 0.5 0.5 0.2 0.2")
    for source in ("images", "images/train/a.jpg"):
        assert crabsight.label(tmp_path / source, detector) == []
    save_labelme(tmp_path / "images/train/a.json", flags={"unchecked": True})
    assert read_dataset(tmp_path).photos[0].truth.labels.tolist() == ["0"]
