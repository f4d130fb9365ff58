"""Damaged label and settings files give a result or a message. CRABSIGHT_FUZZ_SECONDS lengthens the run."""

import os
import random
import re
import shutil
import time
from contextlib import suppress

import numpy as np
from helpers import save_noise
from test_other_tools import FILES, TRACK
from test_reader import SAMPLES, write

import crabsight
from crabsight.conveyor.settings import load_settings

SECONDS = float(os.environ.get("CRABSIGHT_FUZZ_SECONDS", "0"))
PATCHES = [
    "",
    "null",
    "[]",
    "{}",
    '""',
    '"',
    "-1",
    "0",
    "1e999",
    "9" * 30,
    "true",
    "\0",
    " ",
    "<",
    "\n",
    "[" * 3000,
    "[[1]]",
    '{"a": 1}',
    "&a",
    "*a",
    "nan",
    "../",
    "\\ud800",
]
MORE = [
    {
        "t.xml": "<annotations><meta><task><size>2</size></task></meta>"
        f'<track label="a">{TRACK.format(0, 0)}</track></annotations>'
    },
    {
        "a.txt": "0 .5 .5 .4 .4 .5 .6 2 .5 .4 2",
        "data.yaml": "val: [x]\nnames: [a]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]",
    },
    FILES["isat"] | {"crabsight-split.json": '{"format_version": 1, "splits": {"test": ["a.jpg"]}}'},
]
LINE = 'source = "0"\ncalibration = "c.json"\nmodel = "bundled"\nmodbus_port = 5020\ntrace = false\n'


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        spans = [own.span() for own in re.finditer(r'"[^"]*"|[\w.]+|\[[^][]*\]|\{[^{}]*\}|.', text)]
        nested = [own.span() for own in re.finditer(r"\[[^][]*\]|\{[^{}]*\}|[\w.]+", text)]
        start, end = rng.choice(rng.choice([spans, nested]) or [(0, 0)])
        text = text[:start] + rng.choice(PATCHES) + text[end:]
    return text


def rounds(least):
    began, seed = time.monotonic(), 0
    while (seed := seed + 1) <= least or time.monotonic() - began < SECONDS / 2:
        yield random.Random(seed)


def test_label_files(tmp_path):
    photo, folder, outcomes = save_noise(tmp_path / "a.jpg", (160, 120)), tmp_path / "data", set()
    for rng in rounds(1500):
        files = dict(rng.choice([*FILES.values(), *SAMPLES.values(), *MORE]))
        files[name] = damaged(files[name := rng.choice([*files])], rng)
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, files)
        shutil.copy(photo, folder)
        with suppress(crabsight.CrabsightError):
            dataset = crabsight.read_dataset(folder)
            assert dataset.photos or dataset.problems, files
            assert all(np.isfinite(own.truth.boxes).all() for own in dataset), files
            outcomes.add(len(dataset))
    assert outcomes == {0, 1}


def test_settings_and_calibrations(tmp_path, calibration):
    file, refused = tmp_path / "line.toml", set()
    for rng in rounds(400):
        text, load = rng.choice([(LINE, load_settings), (calibration.read_text("utf-8"), crabsight.Calibration.load)])
        file.write_text(damaged(text, rng), "utf-8")
        try:
            load(file)
            refused.add(False)
        except crabsight.CrabsightError:
            refused.add(True)
    assert refused == {True, False}
