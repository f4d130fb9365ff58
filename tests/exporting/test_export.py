import copy
from dataclasses import replace

import numpy as np
import pytest

import crabsight
from crabsight.core.photos import read_photo
from crabsight.exporting import export as exporting
from crabsight.exporting.onnx_graph import to_onnx, write_model
from crabsight.runtime.backends import BACKENDS, IS_X86
from crabsight.simulation.scenes import write_scenes


def test_correcting_biases_brings_int8_nearer_to_float32(bundled, drawn, monkeypatch):
    views = np.array([*exporting.views_of(drawn, bundled.info, stage=1)])

    def offsets(precision):
        return exporting.trial_detector(bundled, precision, drawn).networks[1](views)[1]

    exact, corrected = offsets("float32"), offsets("int8")
    monkeypatch.setattr("crabsight.exporting.quantise.correct_biases", lambda *_: None)
    assert abs(corrected - exact).mean() < 0.9 * abs(offsets("int8") - exact).mean()


def test_only_tiny_int8_models_leave_openvino(bundled, detector):
    assert detector.backend == "onnxruntime"
    assert exporting.trial_detector(bundled, "float32").backend == ("openvino" if IS_X86 else "onnxruntime")


def test_an_int8_model_that_loses_accuracy_is_not_kept(bundled, drawn, tmp_path, monkeypatch):
    quantised, shifted = exporting.quantised, copy.deepcopy(bundled)
    shifted.network.levels["16"].offsets.bias.data += 0.2  # a few pixels, as a bad rounding might
    monkeypatch.setattr(exporting, "quantised", lambda _, *rest: quantised(to_onnx(shifted), *rest))
    exported = exporting.export_checked(bundled, drawn[:4], drawn, tmp_path / "model.onnx")
    assert [candidate.sound for candidate in exported.candidates if candidate.info.precision != "bfloat16"] == [
        True,
        False,
    ]
    assert crabsight.Detector(tmp_path / "model.onnx").info.precision != "int8"
    with pytest.raises(crabsight.CrabsightError, match="not written"):
        exporting.export_checked(bundled, drawn[:4], drawn, tmp_path / "forced.onnx", "int8")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [(1280, 960), (1280, 720), (768, 1024)])
def test_pytorch_and_both_back_ends_agree_in_float32(bundled, tmp_path, backend, size):
    write_model(to_onnx(bundled), replace(bundled.info, precision="float32"), tmp_path / "model.onnx")
    detector = crabsight.Detector(tmp_path / "model.onnx", backend=backend)
    for photo in write_scenes(tmp_path, [1, 2], seed=5, width=size[0], height=size[1]):
        expected = bundled.predict(read_photo(photo.path, bundled.info.preprocess.decode_size), 0.3)
        found = detector(photo.path, 0.3)
        assert found.labels.tolist() == expected.labels.tolist() != []
        assert found.boxes == pytest.approx(expected.boxes, abs=0.05)
        assert found.scores == pytest.approx(expected.scores, abs=0.001)
        assert np.allclose(found.points, expected.points, atol=0.05, equal_nan=True)
