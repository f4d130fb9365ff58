import json
import shutil
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from helpers import labelled
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

import crabsight
from crabsight.core.photos import Photo
from crabsight.data.audit import Audit, audit
from crabsight.data.copies import find_copies, thumbnail
from crabsight.data.groups import group_photos
from crabsight.data.reader import read_dataset
from crabsight.data.stratify import assign_splits, set_validation_aside
from crabsight.simulation.scenes import draw_scene, scatter_crabs, write_scenes

BOX = [0, 0, 9, 9]
SHARES = {"train": 7, "valid": 1, "test": 2}


def group_count(names, group_by="auto"):
    return len(set(group_photos([labelled(name, ("male", BOX)) for name in names], [], group_by).names))


def audited(photos):
    return Audit(photos, group_photos(photos, []), [], set())


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        ("{a}x/{b}.jpg", 5),
        ("images/train/crab_{a}/IMG_{a}{b}.jpg", 5),
        ("F{a}_00{b}.jpg", 5),
        ("clip{a}_frame_000{b}.jpg", 5),
        ("IMG_{a}_jpg.rf.{b}abc.jpg", 5),
        ("IMG_{a}{b}.jpg", 20),
        ("IMG_2024010{a}_10300{b}.jpg", 20),
        ("belt_{a}{b}.jpg", 20),
        ("our photos/{a}{b}.jpg", 20),
    ],
)
def test_folders_and_names_tell_animals_only_when_they_are_particular(pattern, groups):
    assert group_count(pattern.format(a=a, b=b) for a in range(1, 6) for b in range(4)) == groups


def test_folders_named_by_class_are_not_animals():
    assert (
        group_count(f"{name}/{index}.jpg" for name in ("male", "Females", "早熟母", "back") for index in range(3)) == 12
    )


def test_a_lone_clip_is_cut_into_runs_of_frames():
    groups = group_photos([labelled(f"frame_{index:03d}.jpg") for index in range(100)], [])
    assert not any(groups.identified)
    assert groups.names == [f"frame_{index // 10 * 10:03d}.jpg" for index in range(100)]


def test_group_by_overrides():
    names = [f"day{day}/{animal}-{day}.jpg" for day in range(4) for animal in "abc"]
    assert [group_count(names, by) for by in ("folder", "photo", r"/(\w)-")] == [4, 12, 3]


def test_a_burst_stays_together():
    photos = [replace(labelled(f"{second}.jpg"), taken=datetime(2025, 1, 1, 9, 0, second)) for second in (0, 1, 2, 30)]
    assert group_photos(photos, []).names == ["0.jpg"] * 3 + ["30.jpg"]


def test_altered_copies_join_their_original(drawn, tmp_path):
    for index, photo in enumerate(drawn[:8]):
        with Image.open(photo.path) as image:
            brighter = ImageEnhance.Brightness(image).enhance(1.2)
            turned = image.rotate(17 + 41 * index, Image.Resampling.BILINEAR, expand=bool(index % 2))
            for mark, version in zip("wxyz", (image, ImageOps.mirror(image), brighter, turned), strict=True):
                version.save(tmp_path / f"{'abcdefgh'[index]}{mark}.jpg", quality=70)
                (tmp_path / f"{'abcdefgh'[index]}{mark}.txt").touch()
    assert audit(tmp_path).groups.names == [f"{family}w.jpg" for family in "abcdefgh" for _ in range(4)]


def test_different_crabs_on_one_belt_are_not_copies():
    crabs = [scatter_crabs(1, 640, 480, np.random.default_rng(seed)) for seed in range(40)]
    scenes = [draw_scene(crab, 640, 480, np.random.default_rng(0))[0] for crab in crabs]
    assert find_copies([thumbnail(Photo.of(scene)) for scene in scenes]) == []


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abc")), min_size=1, max_size=120), st.integers(1, 120))
def test_groups_stay_whole_every_class_trains_and_old_photos_stay_put(rows, known):
    photos = [labelled(str(index), (label, BOX)) for index, (_, label) in enumerate(rows)]
    groups = [str(group) for group, _ in rows]
    before = assign_splits(photos[:known], groups[:known], SHARES, [None] * len(photos[:known]))
    trained = {label for (_, label), split in zip(rows, before, strict=False) if split == "train"}
    assert trained == {label for _, label in rows[:known]}
    after = assign_splits(photos, groups, SHARES, before + [None] * (len(photos) - len(before)))
    assert after[:known] == before
    assert len(set(zip(groups, after, strict=True))) == len(set(groups))


def test_a_rare_class_is_shared_out_in_proportion():
    photos = [labelled(str(index), ("rare" if index < 20 else "common", BOX)) for index in range(200)]
    splits = assign_splits(photos, [photo.name for photo in photos], SHARES, [None] * 200)
    assert [splits.count(split) for split in SHARES] == pytest.approx([140, 20, 40], abs=2)
    assert [splits[:20].count(split) for split in SHARES] == pytest.approx([14, 2, 4], abs=1)


def test_validation_has_two_animals_and_every_class_and_never_the_test_split():
    animals = {"F1": "female", "F2": "female", "F3": "female", "F4": "female", "M1": "male", "M2": "male"}
    photos = [labelled(f"{name}/{index}.jpg", (sex, BOX)) for name, sex in animals.items() for index in range(5)]
    training, validation = set_validation_aside(audited([*photos, labelled("t.jpg", ("male", BOX), split="test")]), {})
    assert len(training) == 20
    assert sorted(name[0] for name in {photo.name[:2] for photo in validation}) == ["F", "M"]

    earlier = {photo.name: "valid" if photo.name[:2] in {"F3", "M2"} else "train" for photo in photos}
    assert {photo.name[:2] for photo in set_validation_aside(audited(photos), earlier)[1]} == {"F3", "M2"}


def test_one_photo_is_too_few_to_train_on():
    with pytest.raises(crabsight.CrabsightError, match="Too few animals"):
        set_validation_aside(audited([labelled("a.jpg", ("male", BOX))]), {})


def test_a_saved_split_is_honoured_and_survives_new_photos(command, drawn_folder, tmp_path):
    data = shutil.copytree(drawn_folder, tmp_path / "data")
    result = command("data", "split", data, "--json", "first.json")
    assert "identity is unknown for 30 of 30" in result.stderr
    first = {
        name: entry["split"] for name, entry in json.loads((tmp_path / "first.json").read_bytes())["photos"].items()
    }
    assert {photo.name: photo.split for photo in read_dataset(data).photos} == first
    write_scenes(data / "more", [1] * 10, seed=3, width=320, height=240)
    second = crabsight.split_data(data, reading=crabsight.Reading(group_by="photo"))
    assert all(second["photos"][name]["split"] == split for name, split in first.items())
    assert [part["photos"] for part in second["splits"].values()] == pytest.approx([28, 4, 8], abs=2)


def test_each_photo_validates_in_exactly_one_fold(drawn, drawn_folder, tmp_path):
    crabsight.split_data(drawn_folder, tmp_path / "split.json", folds=5)
    folds = [read_dataset(drawn_folder, crabsight.Reading(split_file=file)).photos for file in tmp_path.iterdir()]
    validated = [[photo.name for photo in fold if photo.split == "valid"] for fold in folds]
    assert sorted(name for fold in validated for name in fold) == [photo.name for photo in drawn]
    assert list(map(len, validated)) == pytest.approx([6] * 5, abs=2)


@pytest.mark.parametrize("inner", [("day1", "day2"), ("belly", "back")])
def test_sub_folders_of_an_animal_are_that_animal(inner):
    assert group_count(f"crab{animal}/{folder}/a.jpg" for animal in range(8) for folder in inner) == 8


def test_an_animal_is_known_across_split_folders_but_a_namesake_is_not():
    splits = list(enumerate(SHARES))
    assert group_count(f"{split}/F{animal}_00{shot}.jpg" for animal in range(5) for shot, split in splits) == 5
    assert group_count(f"{split}/{name}_jpg.rf.{mark}a.jpg" for name in "abcde" for mark, split in splits) == 5
    assert group_count(f"{split}/{name}.jpg" for name in "abcde" for _, split in splits) == 15


def test_three_clips_go_whole_to_three_splits():
    photos = [labelled(f"{clip}_frame_{index}.jpg", ("male", BOX)) for clip in "abc" for index in range(20)]
    splits = assign_splits(photos, group_photos(photos, []).names, SHARES, [None] * 60)
    assert sorted(splits[::20]) == sorted(SHARES)
    assert splits == [split for split in splits[::20] for _ in range(20)]


def test_a_new_photo_of_a_test_animal_never_trains():
    places = {"A1": "train", "A2": "train", "A3": "valid", "A4": "test"}
    photos = [labelled(f"{animal}/old.jpg", ("male", BOX), split=split) for animal, split in places.items()]
    photos += [labelled(f"{animal}/new.jpg", ("male", BOX)) for animal in places]
    training, validation = set_validation_aside(audited(photos), {})
    assert ({photo.name[:2] for photo in training}, {photo.name[:2] for photo in validation}) == ({"A1", "A2"}, {"A3"})


def test_a_split_follows_moved_photos_and_tells_of_renamed_ones(drawn_folder, tmp_path):
    data = shutil.copytree(drawn_folder, tmp_path / "top/data")
    splits = {name: entry["split"] for name, entry in crabsight.split_data(data)["photos"].items()}
    for file in list(data.glob("crab_*")):
        (data / file.stem).mkdir(exist_ok=True)
        file.rename(data / file.stem / file.name)
    archive = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "top")
    assert {photo.path.name: photo.split for photo in read_dataset(archive).photos} == splits

    for file in list(data.glob("crab_0000/*")):
        file.rename(file.with_stem("renamed"))
    assert [problem.kind for problem in read_dataset(data).problems] == ["stale split"]
    with pytest.raises(crabsight.CrabsightError, match="none of its photos"):
        read_dataset(data / "crab_0000", crabsight.Reading(split_file=data / "crabsight-split.json"))
