import copy
from dataclasses import replace

import numpy as np
import pytest

import crabsight
from crabsight.core.photos import read_photo
from crabsight.evaluation.metrics import Evaluation
from crabsight.exporting import export as exporting
from crabsight.exporting.onnx_graph import to_onnx, write_model
from crabsight.runtime.backends import BACKENDS, IS_X86
from crabsight.simulation.scenes import write_scenes


def test_correcting_biases_brings_int8_nearer_to_float32(bundled, drawn, monkeypatch):
    views = [view for view in exporting.views_of(drawn, bundled.info) if len(view) == 96]

    def offsets(precision):
        network = exporting.trial_detector(bundled, precision, views).network
        return np.array([network(view)[1] for view in views])

    exact, corrected = offsets("float32"), offsets("int8")
    monkeypatch.setattr("crabsight.exporting.quantise.correct_biases", lambda *_: None)
    assert abs(corrected - exact).mean() < 0.9 * abs(offsets("int8") - exact).mean()


@pytest.mark.parametrize(("time_with_it", "allowed_loss", "size"), [(0.5, 50, 128), (1, 50, None), (0.5, -50, None)])
def test_a_glance_is_added_only_if_it_is_faster_and_loses_little(
    bundled, drawn, monkeypatch, time_with_it, allowed_loss, size
):
    info = replace(bundled.info, preprocess=replace(bundled.info.preprocess, glance_size=None))
    graph, detector = to_onnx(bundled), exporting.trial_detector(replace(bundled, info=info), "float32")
    reference = Evaluation.run(detector, info, drawn[:8])
    monkeypatch.setattr(exporting, "milliseconds_a_photo", lambda *_: [1, time_with_it])
    monkeypatch.setattr(exporting, "ALLOWED_LOSS", allowed_loss)
    glancing = exporting._with_a_glance(graph, exporting._judged(detector, 1, reference, 0), reference, 0)
    assert (glancing and glancing.info.preprocess.glance_size) == size


def test_only_tiny_int8_models_leave_openvino(bundled, detector):
    assert detector.backend == "onnxruntime"
    assert exporting.trial_detector(bundled, "float32").backend == ("openvino" if IS_X86 else "onnxruntime")


def test_an_int8_model_that_loses_accuracy_is_not_kept(bundled, drawn, tmp_path, monkeypatch):
    quantise, shifted = exporting.quantise, copy.deepcopy(bundled)
    shifted.network.levels["16"].offsets.bias.data += 0.2  # a few pixels, as a bad rounding might
    monkeypatch.setattr(exporting, "quantise", lambda graph, views: quantise(to_onnx(shifted), views))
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
