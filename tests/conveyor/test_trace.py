import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import detections
from peers import crabsight_process, data_home, eventually, free_port, listens
from pymodbus.client import ModbusTcpClient

import crabsight
from crabsight.conveyor.decision import Decision
from crabsight.conveyor.protocols import registers
from crabsight.conveyor.sources.interface import Frame
from crabsight.conveyor.trace import Trace
from crabsight.conveyor.trace_file import open_trace
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene


def scene(seed):
    return draw_scene([DrawnCrab(640, 480, 300, 40 * seed, "female", seed=seed)], 1280, 960, np.random.default_rng(0))[
        0
    ]


def decision(number, side=300):
    pixels = np.random.default_rng(number).integers(256, size=(side, side, 3), dtype=np.uint8)
    result = {
        "id": number,
        "status": "pick",
        "score": 0.9,
        "time": f"2027-01-02T08:{number // 60 % 60:02d}:{number % 60:02d}+00:00",
    }
    return Decision(result, Frame(number, 0, 0, pixels), np.zeros(4), detections())


def rows(path, select):
    with closing(sqlite3.connect(path)) as connection:
        return [row[0] for row in connection.execute(select)]


def test_a_killed_line_has_traced_all_that_it_delivered_and_goes_on_from_there(
    command, calibration, patient_settings, tmp_path
):
    (folder := tmp_path / "camera").mkdir()
    port, home = free_port(), data_home(tmp_path / "data")
    options = ("line", folder, "--calibration", calibration, "--triggered", "--modbus-port", port)
    options += ("--settings", patient_settings)

    def asked(plc, trigger):
        plc.write_register(registers.TRIGGER, trigger)
        time.sleep(0.3)
        write_file(folder / f"{trigger}.jpg", encode_jpeg(scene(trigger)))
        values = eventually(
            lambda: (values := registers.decode(plc.read_holding_registers(10, count=36).registers))["id"] and values
        )
        return values["id"], values["trigger"]

    for triggers, expected in (((1, 2), [(1, 1), (2, 2)]), ((3,), [(3, 3)])):
        with (
            crabsight_process(*options, port=port, env=os.environ | home) as line,
            closing(ModbusTcpClient("127.0.0.1", port=port)) as plc,
        ):
            plc.write_register(registers.TRIGGER, triggers[0] - 1)  # the PLC still holds the last one
            for trigger, answer in zip(triggers, expected, strict=True):
                assert asked(plc, trigger) == answer
                if trigger != 2:
                    plc.write_register(registers.ACKNOWLEDGE, answer[0])
                    time.sleep(0.6)
            assert plc.read_holding_registers(15).registers == [0]
            line.kill()  # before the PLC hangs up, which it would note
            line.wait()
        eventually(lambda: not listens(port))
    assert command("replay", "--json", "replay.json", env=home).returncode == 0
    results = json.loads((tmp_path / "replay.json").read_bytes())["results"]
    assert [(result["id"], result["delivery"]) for result in results] == [
        (1, "delivered to the PLC"),
        (2, "waiting"),
        (3, "delivered to the PLC"),
    ]
    assert {len(result[name]) for result in results for name in ("model_hash", "calibration_hash")} == {16}


@pytest.fixture(scope="module")
def traced(tmp_path_factory, calibration):
    """Two crabs that no PLC collects, and a black frame."""
    path = tmp_path_factory.mktemp("trace") / "蟹 trace.sqlite"
    frames = [
        *[scene(1)] * 10,
        *[np.full((960, 1280, 3), 90, np.uint8)] * 40,
        np.zeros((960, 1280, 3), np.uint8),
        *[scene(2)] * 10,
    ]
    assert len(list(crabsight.line(frames, calibration=calibration, trace=path, modbus_port=0, expire_ms=200))) == 2
    return path


def test_a_replay_shows_pictures_expiries_and_faults(traced, tmp_path):
    summary = crabsight.replay(traced, out=tmp_path / "replay.html")
    assert (summary["counts"], summary["deliveries"]) == ({"pick": 2}, {"expired while waiting for the PLC": 2})
    assert any("black" in fault["text"] for fault in summary["faults"])
    assert (tmp_path / "replay.html").read_text("utf-8").count("data:image/jpeg") == 2


def test_a_replay_takes_a_period(traced):
    second = crabsight.replay(traced, out=None)["results"][1]
    assert [result["id"] for result in crabsight.replay(traced, out=None, since=second["time"])["results"]] == [2]
    assert crabsight.replay(traced, out=None, until="2020/01/02")["counts"] == {}
    with pytest.raises(crabsight.CrabsightError, match="--from is 'noon'"):
        crabsight.replay(traced, since="noon")


def test_a_replay_compares_another_model(traced):
    blind = crabsight.Detector()
    blind.info = replace(blind.info, threshold=0.999)
    for model, differing in (("bundled", 0), (blind, 2)):
        summary = crabsight.replay(traced, out=None, model=model)
        assert (summary["compared"], summary["differing"]) == (2, differing)


def test_the_oldest_pictures_make_room_long_before_results_do(tmp_path):
    with closing(Trace(path := tmp_path / "trace.sqlite", 1, {}, is_live=False)) as trace:
        for number in range(1, 81):
            trace.add_results([decision(number)], None)
    assert path.stat().st_size <= 1.1e6
    assert rows(path, "SELECT id FROM results") == list(range(1, 81))
    assert 60 < min(pictures := rows(path, "SELECT picture FROM pictures")) < max(pictures) == 80


def test_results_too_stay_within_the_quota(tmp_path):
    with closing(Trace(path := tmp_path / "trace.sqlite", 0.3, {}, is_live=False)) as trace:
        for number in range(1, 3000, 10):
            trace.add_results(
                [replace(decision(number, 8), result=decision(own, 1).result) for own in range(number, number + 10)],
                None,
            )
    assert path.stat().st_size <= 0.42e6
    assert 1000 < min(kept := rows(path, "SELECT id FROM results")) < max(kept) == 3000


def test_a_full_disk_is_reported_and_outlived(tmp_path):
    resource = pytest.importorskip("resource", reason="Wine has no limit on a file's size")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(Trace(path := tmp_path / "trace.sqlite", 100, {}, is_live=True)) as trace:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        try:
            trace.add_results([decision(1)], None)
            problem = trace.problem
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "cannot be written" in problem
        eventually(lambda: not trace.problem)
        trace.add_results([decision(2)], None)
    assert rows(path, "SELECT id FROM results") == [2]


def test_a_line_runs_where_its_trace_cannot_even_be_made(calibration, tmp_path, caplog):
    write_file(tmp_path / "file", "")
    assert (
        len(list(crabsight.line([scene(1)] * 10, calibration=calibration, trace=tmp_path / "file/trace.sqlite"))) == 1
    )
    assert "cannot be written" in caplog.text


@pytest.mark.parametrize("kind", ["text", "database", "newer"])
def test_another_file_is_never_taken_for_a_trace(calibration, tmp_path, kind):
    path = tmp_path / "mine.sqlite"
    if kind == "newer":
        Trace(path, 1, {}, is_live=False).close()
    if kind == "text":
        write_file(path, "my notes " * 100)
    else:
        rows(path, "PRAGMA user_version = 9" if kind == "newer" else "CREATE TABLE orders (crabs)")
    before = path.read_bytes()
    with pytest.raises(
        crabsight.CrabsightError, match="newer crabsight" if kind == "newer" else "not a readable trace"
    ):
        next(crabsight.line([], calibration=calibration, trace=path))
    assert path.read_bytes() == before


def test_ids_go_on_within_a_cameras_log(calibration, tmp_path):
    (folder := tmp_path / "camera").mkdir()
    write_file(log := tmp_path / "log.jsonl", '{"id": 41, "frame": 3}\n')
    threading.Timer(2, write_file, [folder / "1.jpg", encode_jpeg(scene(1))]).start()
    with closing(crabsight.line(folder, calibration=calibration, json=log, trace=False)) as results:
        assert next(results)["id"] == 42


def test_a_trace_of_version_1_keeps_its_events_and_takes_translated_ones(tmp_path):
    with closing(open_trace(path := tmp_path / "old.sqlite", create=True)) as old:
        old.executescript("ALTER TABLE events DROP COLUMN translations; PRAGMA user_version = 1")
        old.execute("INSERT INTO events VALUES (1, 5, 1, 'No picture.')")
    with closing(Trace(path, 10, {"source": "test"}, is_live=True)) as trace:
        trace.add_event(tr("The fault is over."), is_fault=False)
    with closing(open_trace(path)) as new:
        first, second = map(tuple, new.execute("SELECT text, translations ->> 'zh' FROM events"))
    assert (first, second) == (("No picture.", None), ("The fault is over.", "故障已消除。"))
