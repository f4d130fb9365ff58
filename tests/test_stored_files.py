"""Files that earlier releases wrote, in tests/stored, still open and mean the same."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from fastapi.testclient import TestClient

import crabsight
from crabsight.core.detections import Detections
from crabsight.exporting.onnx_graph import write_model
from crabsight.web.serve import application
from crabsight.web.watching import Watch

STORED = Path(__file__).parent / "stored"
RUN = STORED / "format-2/run"


@pytest.mark.parametrize("model", ["format-1/model.onnx", "format-2/run/model.onnx"])
def test_a_model_file_gives_the_answers_that_it_gave(model):
    before = Detections.of_records(json.loads((STORED / model.split("/")[0] / "detections.json").read_bytes()))
    found = crabsight.Detector(STORED / model)(STORED / "crabs.jpg")
    assert found.labels.tolist() == before.labels.tolist() != []
    # INT8 rounds a little differently from one CPU to another.
    assert found.scores == pytest.approx(before.scores, abs=0.01)
    assert found.boxes == pytest.approx(before.boxes, abs=1)
    assert np.allclose(found.points, before.points, atol=1, equal_nan=True)


def test_files_without_post_processing_constants_keep_those_of_their_release():
    stored = asdict(crabsight.Detector(RUN / "model.onnx").info.postprocess)
    released = {
        "nms_iou": 0.55,
        "voting_reach": 0.6,
        "clear_share": 2 / 3,
        "max_detections": 1000,
        "min_roi_score": 0.1,
    }
    released |= {
        "roi_centre": 0.3,
        "roi_nms_iou": 0.4,
        "roi_class_weight": 0.8,
        "roi_full_vote": 0.25,
        "roi_coverage": 0.7,
    }
    assert released.items() <= stored.items()


def test_a_model_follows_the_constants_in_its_file(tmp_path):
    info = crabsight.Detector(RUN / "model.onnx").info
    info = replace(info, postprocess=replace(info.postprocess, max_detections=1))
    write_model([onnx.load(RUN / "model.onnx")], info, tmp_path / "model.onnx")
    assert len(crabsight.Detector(tmp_path / "model.onnx")(STORED / "crabs.jpg")) == 1


def test_a_run_folder_exports_and_starts_another(drawn_folder, tmp_path):
    crabsight.export(RUN, tmp_path / "again.onnx", data=drawn_folder, precision="float32")
    crabsight.train(drawn_folder, tmp_path / "next", start=RUN, steps=2)
    for model in ("again.onnx", "next/model.onnx"):
        assert crabsight.evaluate(tmp_path / model, drawn_folder)["all"]["AP50"] > 90


def test_a_calibration_gives_its_millimetres():
    calibration = crabsight.Calibration.load(str(STORED / "format-2/calibration.json"))
    assert calibration.to_mm([400, 200]) == pytest.approx([110, 30], abs=0.01)


def test_a_page_folder_shows_its_survey_and_correction(tmp_path):
    home = shutil.copytree(STORED / "format-2/page", tmp_path / "home")
    with application(home, [], Watch(tmp_path / "line", tmp_path / "demo"), None) as app:
        (job,) = (client := TestClient(app)).get("/api/surveys").json()
        assert (job["name"], job["state"]) == ("batch 7", "done")
        assert client.get(f"/api/surveys/{job['id']}/result").json()["counts"] == {"back": 1, "female": 1, "male": 0}
        for name in ("crabs/1.jpg", "download/report.html", "download/crabs.csv", "download/corrections.zip"):
            assert client.get(f"/api/surveys/{job['id']}/{name}").status_code == 200
