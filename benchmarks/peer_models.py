"""Ultralytics' models, driven in the environment that holds them."""

import argparse
import json
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crabsight.core.detections import Detections
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg

SCRIPTS = Path(__file__).absolute().with_name("peer")


@dataclass(frozen=True)
class Setting:
    weights: str  # a .pt file, or a .yaml for random weights
    runtime: str = "openvino"
    precision: str = "int8"  # or "float", which OpenVINO runs as bfloat16 where the CPU has it
    size: tuple[int, int] = (320, 256)

    def __str__(self) -> str:
        return "{}, {} {}, {}x{}".format(Path(self.weights).stem, self.runtime, self.precision, *self.size)


@dataclass(frozen=True)
class Peer:
    process: subprocess.Popen
    python: Path
    work: Path  # keeps the exports, which are slow to make

    def exported(self, setting: Setting, frames: Sequence[np.ndarray]) -> Path:
        """`frames` calibrate INT8."""
        name = f"{Path(setting.weights).stem}-{zlib.crc32(repr(setting).encode()):x}"
        target = self.work / (name + {"openvino": "_openvino_model", "onnx": ".onnx"}[setting.runtime])
        if not target.exists():
            for index, frame in enumerate(frames):
                write_file(self.work / "images" / f"{index}.jpg", encode_jpeg(frame))
            write_file(self.work / "data.yaml", json.dumps({"train": "images", "val": "images", "names": ["tail"]}))
            words = [setting.weights, setting.runtime, setting.precision, *map(str, setting.size), target]
            subprocess.run([self.python, SCRIPTS / "export.py", *words], cwd=self.work, check=True, capture_output=True)
        return target

    def timer(self, setting: Setting, frames: Sequence[np.ndarray], method: str = "predict"):
        """A function that gives the milliseconds of some calls of `method` on `frames`."""
        np.save(self.work / "frames.npy", frames)
        model = self.exported(setting, frames)
        return lambda: self._ask(model=str(model), size=setting.size[::-1], frames="frames.npy", method=method)

    def find(self, model: Path, size: int, photos: Sequence[Path]) -> list[Detections]:
        found = self._ask(model=str(model.absolute()), size=size, photos=[str(photo.absolute()) for photo in photos])
        return [Detections.of_records(records) for records in found]

    def _ask(self, **request: object) -> list:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def peer_parser(about: str, *paths: str) -> argparse.ArgumentParser:
    """For a benchmark that takes the peer, a work folder, and then these `paths`."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("peer_python", type=Path, help="of an environment with ultralytics, openvino and nncf")
    parser.add_argument("work", type=Path, help="a folder for the peer's exports")
    for name in paths:
        parser.add_argument(name, type=Path)
    return parser


@contextmanager
def started_peer(arguments: argparse.Namespace) -> Iterator[Peer]:
    python, work, pipe = arguments.peer_python.absolute(), arguments.work.absolute(), subprocess.PIPE
    work.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen([python, SCRIPTS / "predict.py"], cwd=work, stdin=pipe, stdout=pipe, text=True) as process:
        yield Peer(process, python, work)
