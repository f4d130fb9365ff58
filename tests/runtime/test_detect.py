import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from helpers import contents
from PIL import Image

import crabsight
from crabsight.core.matching import Matching
from crabsight.core.photos import read_photo
from crabsight.core.video import Video, writing_video
from crabsight.runtime.backends import BACKENDS
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.simulation.scenes import draw_belt


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_bundled_model_finds_drawn_crabs(drawn, backend):
    detector = crabsight.Detector(backend=backend)
    matchings = [Matching.of(photo.truth, detector(photo.path)) for photo in drawn]
    outcomes = [true == reported for matching in matchings for true, reported in matching.outcomes]
    assert np.mean(outcomes) > 0.95
    errors = [matching.point_errors() for matching in matchings]
    assert np.nanmedian(np.concatenate([photo["hinge_percent"] for photo in errors])) < 5
    assert np.nanmedian(np.concatenate([photo["heading_degrees"] for photo in errors])) < 4


def test_an_empty_belt_shows_nothing(detector):
    assert not any(len(detector(draw_belt(1280, 960, np.random.default_rng(seed)))) for seed in range(20))


def test_results_are_in_pixels_of_the_upright_full_size_photo(detector, drawn, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    with Image.open(drawn[0].path) as image:
        image.resize((3840, 2880)).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.jpg", exif=exif)
    small, large = (found[np.argsort(found.labels)] for found in map(detector, (drawn[0].path, tmp_path / "phone.jpg")))
    assert small.labels.tolist() == large.labels.tolist() != []
    assert large.boxes / 6 == pytest.approx(small.boxes, abs=8)


def test_a_lower_minimum_score_only_adds_detections(detector, drawn):
    for photo in drawn[:8]:
        usual, everything = detector(photo.path), detector(photo.path, 0.001)
        assert everything.boxes[: len(usual)] == pytest.approx(usual.boxes, abs=0.01)


def test_many_photos_give_in_order_what_each_gives_alone(detector, drawn, tmp_path):
    paths = [shutil.copy(photo.path, tmp_path / f"{index:02d}.jpg") for index, photo in enumerate(drawn + drawn[:6])]
    (tmp_path / "07 cut.jpg").write_bytes(drawn[0].path.read_bytes()[:5000])
    errors = []
    records = list(crabsight.detect(tmp_path, crabsight.Detector(threads=4), on_error=errors.append))
    assert [record["detections"] for record in records] == [detector(path).as_records() for path in paths]
    assert "07 cut.jpg" in str(*errors)


def test_threads_can_share_a_detector(detector, drawn):
    frames = [read_photo(photo.path).pixels for photo in drawn]
    with ThreadPoolExecutor(8) as pool:
        together = [found.as_records() for found in pool.map(detector, frames)]
    assert together == [detector(frame).as_records() for frame in frames]


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), [[1, 2]], np.zeros((0, 9, 3), np.uint8)]
)
def test_a_wrong_array_is_refused(detector, array):
    with pytest.raises(crabsight.CrabsightError, match="RGB uint8"):
        detector(array)


@pytest.mark.parametrize("size", [(1, 1), (2, 5000), (5000, 2)])
def test_extreme_shapes_run(detector, size):
    assert len(detector(np.zeros((*size, 3), np.uint8))) == 0


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("empty", "not a readable ONNX"),
        ("truncated", "not a readable ONNX"),
        ("foreign", "not a crabsight model"),
        ("newer", "newer crabsight"),
        ("garbled", "metadata is damaged"),
    ],
)
def test_a_bad_model_file_gets_one_line(tmp_path, backend, damage, message):
    graph, path = onnx.load(BUNDLED_FOLDER / "model.onnx"), tmp_path / "bad.onnx"
    metadata = {"newer": '{"format_version": 99}', "garbled": '{"format_version": 1}'}
    onnx.helper.set_model_props(graph, {"crabsight": metadata[damage]} if damage in metadata else {})
    path.write_bytes(graph.SerializeToString()[: {"empty": 0, "truncated": 9999}.get(damage)])
    with pytest.raises(crabsight.CrabsightError, match=rf"^[^\n]*bad\.onnx: [^\n]*{message}[^\n]*$"):
        crabsight.Detector(path, backend=backend)


def test_bad_photos_are_named_and_the_rest_are_done_on_a_gbk_console(command, drawn, tmp_path):
    (folder := tmp_path / "蟹 塘" / "里").mkdir(parents=True)
    shutil.copy(drawn[0].path, folder / "母蟹 01.JPG")
    (folder / "坏🦀.jpg").write_bytes(drawn[0].path.read_bytes()[:5000])
    (folder / "._母蟹 01.JPG").write_bytes(b"left by macOS")
    result = command("detect", "蟹 塘", "--out", "出", env={"PYTHONIOENCODING": "gbk"})
    assert result.returncode == 1
    assert result.stderr.count("error:") == 1
    assert "坏" in result.stderr
    record = json.loads(result.stdout)
    assert (record["source"], record["width"], record["height"]) == ("蟹 塘/里/母蟹 01.JPG", 640, 480)
    assert (tmp_path / "出/里/母蟹 01.detected.jpg").exists()


def test_when_nothing_is_done_earlier_results_stay(command, tmp_path):
    (tmp_path / "results.jsonl").write_bytes(b"earlier")
    assert command("detect", "absent", "--json", "results.jsonl").returncode == 2
    assert (tmp_path / "results.jsonl").read_bytes() == b"earlier"


def test_pictures_never_replace_photos_or_one_another(detector, drawn, tmp_path):
    for name in ("a.jpg", "a.jpeg"):
        shutil.copy(drawn[0].path, tmp_path / name)
    before = contents(tmp_path)
    for _ in range(2):
        assert len(list(crabsight.detect(tmp_path, detector, out=tmp_path))) == 2
    assert len(contents(tmp_path)) == 4
    assert before.items() <= contents(tmp_path).items()


def test_a_video_gives_a_record_for_each_frame_and_a_cut_one_is_named(detector, drawn, tmp_path):
    with writing_video(path := tmp_path / "视频.avi", 10) as append:
        for photo in drawn:
            append(read_photo(photo.path).pixels)
    records = list(crabsight.detect(path, detector, out=tmp_path / "out"))
    assert [record["frame"] for record in records] == list(range(30))
    assert all(record["detections"] for record in records)
    assert sum(1 for _ in Video(tmp_path / "out/视频.detected.mp4")) == 30

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    errors = []
    records = list(crabsight.detect(path, detector, out=tmp_path / "cut", on_error=errors.append))
    assert 0 < len(records) == sum(1 for _ in Video(tmp_path / "cut/视频.detected.mp4")) < 30
    assert "of 30 frames" in str(*errors)


def test_the_demo_and_bench_run(command, tmp_path):
    result = command("demo")
    assert result.returncode == 0
    assert {"tail", "female", "male"} <= set(result.stdout.split())
    assert len(list(tmp_path.glob("crabsight-demo/*.detected.jpg"))) == 6
    assert command("bench", "--seconds", 0, "--json", "bench.json").returncode == 0
    assert [timing["backend"] for timing in json.loads((tmp_path / "bench.json").read_bytes())] == list(BACKENDS)


def traced_without_network(script, home):
    """The network calls that `script` attempts, in a namespace where none can succeed."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.call([*isolate, "true"]):
        pytest.skip("needs strace and network namespaces, which Wine lacks too")
    trace = home / "trace"
    tracing = ["strace", "-f", "-qq", "-o", trace, "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}  # without CI, which silences OpenVINO by itself
    subprocess.run([*isolate, *tracing, sys.executable, "-c", script], env=environment, check=True, timeout=120)
    return [line for line in trace.read_text("utf-8").splitlines() if "AF_INET" in line]


def test_detecting_attempts_no_connection_and_loads_no_torch(drawn, tmp_path):
    script = f"""
import sys, time, crabsight
for backend in {list(BACKENDS)}:
    assert len(crabsight.Detector(backend=backend)({str(drawn[0].path)!r}))
time.sleep(2)
assert "torch" not in sys.modules
"""
    assert traced_without_network(script, tmp_path) == []
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_the_trace_would_show_a_connection(tmp_path):
    assert traced_without_network("import socket; socket.socket().connect_ex(('127.0.0.1', 9))", tmp_path)
