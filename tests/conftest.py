import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from peers import data_home

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.simulation.scenes import write_scenes
from crabsight.simulation.videos import SIZE

os.environ.setdefault("OMP_NUM_THREADS", "1")  # two test processes share the cores
os.environ.update(data_home((_data_home := TemporaryDirectory()).name))  # for lines' traces
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Real photos and label files, which are not part of the repository."""
    folder = Path(os.environ.get("CRABSIGHT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real photos: set CRABSIGHT_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Thirty labelled photos of drawn crabs, which no test may change."""
    return write_scenes(tmp_path_factory.mktemp("drawn"), [1, 1, 2] * 10, seed=42, width=640, height=480)


@pytest.fixture(scope="session")
def drawn_folder(drawn):
    return drawn[0].path.parent


@pytest.fixture(scope="session")
def detector():
    return crabsight.Detector()


@pytest.fixture
def command(tmp_path):
    """Run crabsight in a process of its own, in a scratch folder."""

    def run(*arguments, env=None):
        strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning:crabsight"]
        result = subprocess.run(
            [sys.executable, *strict, "-m", "crabsight", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | (env or {}),
            capture_output=True,
            encoding=(env or {}).get("PYTHONIOENCODING", "utf-8"),
            check=False,
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def calibration(tmp_path_factory):
    """Of 1280x960 frames at 0.25 mm a pixel."""
    flat_calibration(SIZE, 0.25).save(path := tmp_path_factory.mktemp("calibration") / "flat.json")
    return path


@pytest.fixture
def patient_settings(tmp_path):
    """A line's file for tests of delivery. On a busy computer, picks would rightly expire before they were read."""
    (path := tmp_path / "patient.toml").write_text("expire_ms = 60000", "utf-8")
    return path


@pytest.fixture
def bundled():
    from crabsight.runs.weights import WEIGHTS_NAME, Model

    return Model.load(BUNDLED_FOLDER / WEIGHTS_NAME)


def pytest_ignore_collect(collection_path):
    """Under Wine, which has no Chromium, Playwright is left out."""
    needs_browser = collection_path.suffix == ".py" and b"\nfrom browser import" in collection_path.read_bytes()
    return (needs_browser and not find_spec("playwright")) or None
