"""What a script meets: the names of `crabsight`, and the examples of docs/python.md."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.settings import LineSettings
from crabsight.core.photos import read_photo
from crabsight.simulation.videos import adults, along_belt, belt_frames, write_video

DOCS = Path(__file__).parents[1] / "docs"


def test_the_examples_in_the_docs_run(drawn, calibration, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(drawn[2].path, "crabs.jpg")
    shutil.copy(calibration, "camera.json")
    shutil.copytree(drawn[0].path.parent, "my-crabs")
    rng, names = np.random.default_rng(0), {}
    write_video(Path("belt.mp4"), belt_frames(along_belt(islice(adults(rng), 2), 2.2, rng), 60, rng))
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.DOTALL)), names)
    assert names["seen"] == {1, 2}
    assert len(names["table"]) == len(names["boxes"]) == len(drawn[2].objects)
    assert names["picture"].shape == (480, 640, 3)


def test_every_name_loads_and_no_function_hides_its_parameters():
    for name in crabsight.__all__:
        if not isinstance(found := getattr(crabsight, name), type):
            assert all(
                parameter.kind != parameter.VAR_KEYWORD for parameter in inspect.signature(found).parameters.values()
            ), name
    assert {*LineSettings.model_fields, "json"} - {"json_file"} <= inspect.signature(crabsight.line).parameters.keys()


def test_the_version_is_the_packages(command):
    assert (
        command("--version").stdout.split()
        == ["crabsight", crabsight.__version__]
        == ["crabsight", version("crabsight")]
    )


def test_a_picture_in_any_form_gives_the_same_detections(detector, drawn, tmp_path):
    pixels = read_photo(drawn[2].path).pixels
    (exif := Image.Exif())[274] = 6
    Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as image:
        for form in (path, str(path), path.read_bytes(), image, image.convert("RGBA")):
            assert detector(form).as_records() == detector(pixels).as_records() != []
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    for form in (grey, grey[..., None], grey.astype(np.uint16) << 4, Image.fromarray(grey)):
        assert detector(form).as_records() == detector(np.dstack([grey] * 3)).as_records() != []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: crabsight.Detector(3), "path of a model.onnx"),
        (lambda: crabsight.Detector()(b"not a photo"), "The encoded image: not a readable photo"),
        (lambda: crabsight.Detector()(None), "NoneType"),
        (lambda: crabsight.Detector()(np.zeros((9, 9), np.uint8), "high"), "from 0 to 1"),
        (lambda: crabsight.detect("a.jpg", min_scor=0.5), "Use min_score"),
        (lambda: crabsight.detect("a.jpg", "absent.onnx"), "no such model"),
        (lambda: crabsight.evaluate("bundled"), "missing a required argument: 'data'"),
        (lambda: crabsight.annotate("a.jpg", []), "Give Detections"),
        (lambda: crabsight.Tracker().update([], (9, 9)), "what a Detector found"),
        (lambda: flat_calibration((9, 9), 1).to_mm([0, 0, 5, 5]), "reshape"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(crabsight.CrabsightError, match=message):
        call()


def test_training_without_the_extra_says_how_to_get_it():
    script = """
import sys, crabsight
sys.modules.update(torch=None, timm=None, onnx=None)
for call in (crabsight.train, crabsight.export, crabsight.prune, crabsight.study):
    try:
        call("data", "out")
    except crabsight.CrabsightError as error:
        print(error)
"""
    assert subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").count('".[train]"') == 4


def test_detect_writes_its_pictures_without_being_iterated(drawn, tmp_path):
    records = crabsight.detect(drawn[0].path, "bundled", out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["crab_0000.detected.jpg"]
    assert list(records) == list(crabsight.detect(drawn[0].path))


def test_a_line_writes_the_file_that_it_is_given(calibration, tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "results.jsonl"
    frames = belt_frames(along_belt(islice(adults(rng), 1), 2.2, rng), 60, rng)
    results = list(crabsight.line(frames, calibration=crabsight.Calibration.load(calibration), json=file))
    assert [json.loads(line) for line in file.read_bytes().splitlines()] == results != []
