"""Outputs are whole or absent, and figures do not flatter."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import save_noise

import crabsight
from crabsight.core.locks import FOLDER_LOCK, locked_file, locked_folder
from crabsight.core.photos import photo_hash
from crabsight.data.formats.labelme import save_labelme
from crabsight.exporting.export import export_checked


@pytest.mark.parametrize("name", ["detect", "survey", "train"])
def test_a_second_command_on_a_folder_is_refused(command, drawn_folder, tmp_path, name):
    with locked_folder(tmp_path / "out"):
        result = command(name, drawn_folder, "--out", "out")
    assert (result.returncode, "another command is writing" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_second_command_on_a_file_is_refused(command, drawn_folder, tmp_path):
    with locked_file(tmp_path / "a.jsonl"):
        assert "another command is writing" in command("detect", drawn_folder, "--json", "a.jsonl").stderr


@pytest.mark.parametrize("exists", [False, True])
def test_a_stopped_conversion_leaves_nothing(drawn_folder, drawn, tmp_path, monkeypatch, exists):
    def stop(*_):
        raise KeyboardInterrupt

    if exists:
        (tmp_path / "out").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr("crabsight.data.formats.voc.write_voc", stop)
        with pytest.raises(KeyboardInterrupt):
            crabsight.convert_data(drawn_folder, "voc", tmp_path / "out")
    assert [*tmp_path.rglob("*")] == [tmp_path / "out"] * exists
    crabsight.convert_data(drawn_folder, "voc", tmp_path / "out")
    assert len(crabsight.read_dataset(tmp_path / "out")) == len(drawn)


def test_unpacked_zips_go_even_those_of_a_killed_command(drawn_folder, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "data", "zip", drawn_folder)
    (lock := save_noise(tmp_path / "temp/crabsight-scratch-x/files/a.jpg").parents[1] / FOLDER_LOCK).touch()
    os.utime(lock, (0, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    assert crabsight.check_data(archive)["images"]
    assert not [*Path(tempfile.tempdir).iterdir()]


def test_evaluate_leaves_out_trained_and_unchecked_photos(drawn_folder, tmp_path, caplog):
    first, second, third, *rest = crabsight.read_dataset(shutil.copytree(drawn_folder, tmp_path / "data"))
    save_labelme(replace(third, unchecked=True), third.path)
    detector = crabsight.Detector()
    detector.info.trained_on["photo_hashes"] = f"{photo_hash(first.path)} {photo_hash(second.path)}"
    assert crabsight.evaluate(detector, tmp_path / "data")["photos"] == len(rest)
    assert f"2 of {len(rest) + 3} photos are not scored, because the model trained" in caplog.text


def test_int8_needs_evidence(bundled, drawn, tmp_path):
    exported = export_checked(bundled, drawn, [photo for photo in drawn if photo.objects][:1], tmp_path / "a.onnx")
    assert exported.info.precision == "float32"
