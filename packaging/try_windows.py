"""Use the unzipped Windows download under Wine, as its users do. .ci/windows sets Wine up and calls this.

usage: python packaging/try_windows.py UNZIPPED_FOLDER WORK_FOLDER [--training]

With CRABSIGHT_TEST_DATA, or ../shared/data, the shipped models are also scored on real photos beside this system's.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene, write_scene, write_scenes

PAGE = "http://127.0.0.1:8764"
REAL_PHOTOS = Path(os.environ.get("CRABSIGHT_TEST_DATA", Path(__file__).parents[2] / "shared/data"), "greencrab/test")


def on_windows(path: Path) -> str:
    return subprocess.check_output(["winepath", "--windows", path], text=True).strip()


def eventually(check: Callable[[], Any], seconds: float = 180) -> Any:
    for _ in range(int(seconds * 2)):
        with suppress(httpx.TransportError, OSError):
            if value := check():
                return value
        time.sleep(0.5)
    raise TimeoutError


class Download:
    def __init__(self, folder: Path, work: Path) -> None:
        self.folder, self.work = folder, work

    def start(self, launcher: str, *arguments: object) -> subprocess.Popen[bytes]:
        command = ["wine", "cmd", "/c", "call", on_windows(self.folder / launcher), *map(str, arguments)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.work, **streams)

    def run(self, *arguments: object, launcher: str = "crabsight.cmd") -> str:
        said = (process := self.start(launcher, *arguments)).communicate()[0].decode("gbk", "replace")
        assert process.returncode == 0, said
        return said


def demo(download: Download) -> None:
    assert "tail" in download.run("demo", "--out", "演 示")
    assert "crab 3 is a" in (said := download.run("line", "--demo", "--crabs", 3)), said


def teach_and_survey(download: Download) -> None:
    for seed, (maturity, name) in enumerate([("normal", "正常"), ("precocious", "早熟")] * 2):
        crabs = [
            DrawnCrab(200 + 330 * at, 220, 130, 70 * at + seed, "female", False, 4 * seed + at, maturity)
            for at in range(3)
        ]
        path = download.work / "示 教" / name / f"蟹{seed}.jpg"
        write_scene(path, draw_scene(crabs, 1060, 440, np.random.default_rng(0))[0], ())
    assert "早熟" in download.run("teach", "示 教", "--out", "模 型.onnx")

    download.start("Start crabsight.cmd")
    with httpx.Client(base_url=f"{PAGE}/api", trust_env=False, timeout=180) as page:
        eventually(lambda: page.get("about").is_success)
        assert f"已在运行\uff1a{PAGE}/" in (said := download.run(launcher="Start crabsight.cmd")), said
        job = f"surveys/{page.post('surveys', json={'name': '一 号'}).json()['id']}"
        page.put(f"{job}/files", params={"name": path.name}, content=path.read_bytes()).raise_for_status()
        page.post(f"{job}/start")
        eventually(lambda: page.get(job).json()["state"] not in {"queued", "running"})
        assert page.get(f"{job}/result").json()["total"] == 3, page.get(job).json()
        assert "一 号" in page.get(f"{job}/download/report.html?language=zh").text
    assert (download.folder.parents[1] / "crabsight-data" / job / "job.json").exists()


def service(download: Download) -> None:
    """Its line is killed, and must come back."""
    (inbox := download.work / "inbox").mkdir()
    flat_calibration((1280, 960), 0.25).save(download.work / "flat.json")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = f'source = "inbox"\ncalibration = "flat.json"\nmodbus_port = {port}\ntrace = "trace.sqlite"\n'
    (download.work / "产 线.toml").write_text(settings, "utf-8")
    download.run("service", "install", "产 线.toml")

    def log_once_it_listens(times: int) -> str:
        return eventually(
            lambda: (log := (download.work / "产 线.log").read_text("utf-8")).count("Listening") >= times and log
        )

    process = log_once_it_listens(1).split("as process ")[-1].partition(".")[0]
    subprocess.run(["wine", "taskkill", "/f", "/pid", process], check=True, stdout=subprocess.DEVNULL)
    log_once_it_listens(2)
    (photo,), deadline = write_scenes(download.work / "one", [1], seed=1, width=1280, height=960), time.monotonic() + 90
    for scan, read in enumerate(crabsight.simulate_plc(port)):
        if read or time.monotonic() > deadline:
            break
        if scan % 200 == 0:  # again and again, because photos from before it watches are left alone
            shutil.copy(photo.path, inbox / f"{scan}.jpg")
    assert (read or {}).get("status") in {"pick", "flip"}, read
    download.run("service", "remove")
    assert "ended with status 130" in (log := log_once_it_listens(2)), log


def accuracy(download: Download) -> None:
    for model in ("bundled", "general"):
        download.run("evaluate", model, on_windows(REAL_PHOTOS), "--json", "figures.json")
        there, here = json.loads((download.work / "figures.json").read_bytes()), crabsight.evaluate(model, REAL_PHOTOS)
        gap = max(abs(there["classes"][name]["AP"] - own["AP"]) for name, own in here["classes"].items())
        print(f"{model}: AP {there['all']['AP']} under Wine and {here['all']['AP']} here; a class differs by {gap:.2f}")
        assert gap <= 0.5


def training(download: Download) -> None:
    write_scenes(download.work / "照 片", [2, 3] * 30, seed=3, width=640, height=480)
    download.run("train", "照 片", "--out", "训 练", "--steps", 60)
    download.run("export", "训 练", "--out", "整 数.onnx", "--precision", "int8")
    assert crabsight.Detector(download.work / "整 数.onnx").info.precision == "int8"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("folder", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--training", action="store_true", help="train, and score on real photos")
    arguments = parser.parse_args()
    shutil.rmtree(arguments.work, ignore_errors=True)
    arguments.work.mkdir()
    probe = "import getpass, locale, sys; sys.exit(getpass.getuser().isascii() or locale.getencoding() != 'cp936')"
    subprocess.run(
        ["wine", arguments.folder / "python/python.exe", "-c", probe], check=True, input=b"", capture_output=True
    )
    steps = [training, *[accuracy] * REAL_PHOTOS.exists()] if arguments.training else [demo, teach_and_survey, service]
    for step in steps:
        step(Download(arguments.folder, arguments.work))
        print(f"Under Wine, {step.__name__} works.", flush=True)


if __name__ == "__main__":
    main()
