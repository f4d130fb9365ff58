import getpass
import json
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import broker, crabsight_process, eventually, free_port, program, rtsp_camera, running
from pymodbus.client import ModbusTcpClient

import crabsight
from crabsight.conveyor.monitor import read_status
from crabsight.conveyor.protocols import registers
from crabsight.conveyor.protocols.gateway_client import open_gateway
from crabsight.conveyor.protocols.interface import DEPTH, STATES, STATUSES
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.interface import Frame, SourceOptions
from crabsight.conveyor.sources.opencv_camera import OpenCvCamera
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene


def scene(*places, size=(1280, 960)):
    crabs = [DrawnCrab(x, 480, 300, 90, "female", seed=1) for x in places]
    return encode_jpeg(draw_scene(crabs, *size, np.random.default_rng(0))[0])


def pick(number, age=0, **fields):
    where = {"x_mm": -1234.56, "y_mm": 700.25, "heading_deg": -90, "size_mm": 70, "sex": "male", "label": "male"}
    return {"id": number, "status": "pick", "clock": time.perf_counter() - age, **where, **fields}


@contextmanager
def gateway(**settings):
    with open_gateway(
        load_settings(None, **{"modbus_port": 0, "tcp_port": 0, "expire_ms": 60_000} | settings), ["female", "male"]
    ) as link:
        link.send({"status": {"state": "running"}})
        yield link


def plc_at(port):
    return closing(ModbusTcpClient("127.0.0.1", port=port))


def read(plc):
    return registers.decode(plc.read_holding_registers(10, count=36).registers)


@contextmanager
def robot_at(port):
    with socket.create_connection(("127.0.0.1", port), 5) as connection, connection.makefile("rb") as answers:

        def ask(text):
            connection.sendall(text)
            return answers.readline().decode().removesuffix("\r\n").split(",")

        yield ask


@given(st.integers(-(2**31), 2**31 - 1), st.integers(0, 10**6), st.sampled_from(["high-first", "low-first"]))
def test_registers_round_trip_in_either_word_order(x, heartbeat, order):
    values = registers.decode(
        registers.encode({"x": x, "heartbeat": heartbeat, "test_value": registers.TEST_VALUE}, order)
    )
    assert (values["x"], values["heartbeat"]) == (x, heartbeat % 65536)


@pytest.mark.parametrize(("order", "flags"), [("high-first", ["-B"]), ("low-first", [])])
def test_mbpoll_reads_a_pick_at_the_documented_addresses(order, flags):
    with gateway(word_order=order) as link:
        link.send({"results": [pick(1)]})
        options = ["-1", "-0", "-p", str(link.ports["modbus_port"]), "-t", "4:int", "-r", "16", "-c", "9", *flags]
        output = subprocess.check_output([program("mbpoll"), *options, "127.0.0.1"], encoding="utf-8")
    values = dict(re.findall(r"\[(\d+)\]:\s+(-?\d+)", output))
    assert [values[address] for address in ("16", "28", "30", "32")] == ["305419896", "-123456", "70025", "-9000"]


def test_a_result_holds_until_it_is_acknowledged_and_is_never_replayed():
    with gateway() as link:
        with plc_at(link.ports["modbus_port"]) as plc:
            link.send({"results": [pick(1), pick(2), pick(3)]})
            eventually(lambda: plc.read_holding_registers(13).registers == [3])
            plc.write_register(registers.ACKNOWLEDGE, 1)  # left over from before, and not yet read
            assert [read(plc)["id"] for _ in range(3)] == [1, 1, 1]
            plc.write_register(registers.ACKNOWLEDGE, 1)
            second = read(plc)
            assert (second["id"], second["class"], second["sex"], second["heading_valid"]) == (2, 2, 2, 1)
            assert plc.write_register(28, 5).isError()
        with plc_at(link.ports["modbus_port"]) as restarted:  # it may have picked 2 before it went down
            assert read(restarted)["id"] == 3


def test_stale_and_overflowing_results_are_counted_and_never_shown():
    with gateway(expire_ms=1500) as link, plc_at(link.ports["modbus_port"]) as plc:
        link.send({"results": [pick(1, age=2), *(pick(number) for number in range(2, DEPTH + 4))]})
        values = eventually(lambda: (values := read(plc))["id"] and values)
        assert (values["id"], values["queued"], values["lost"]) == (4, DEPTH, 3)
        eventually(lambda: read(plc)["lost"] == DEPTH + 3)
        assert read(plc)["id"] == 0
        eventually(lambda: STATES[read(plc)["state"]] == "stalled")


def test_a_robot_gets_each_result_once_however_its_lines_are_cut():
    with gateway() as link, robot_at(link.ports["tcp_port"]) as ask:
        link.send({"results": [pick(7, heading_deg=None)]})
        eventually(lambda: ask(b"STATUS\r\n")[2] == "1")
        assert ask(b"hello\xff\nne")[0] == "ERROR"
        assert ask(b"xt\rNEXT\r\n")[:11] == ["NEXT", "1", "7", "0", "0", "-1234.56", "700.25", "0.00", "0", "2", "70.0"]
        assert STATUSES[int(ask(b"")[1])] == "none"
        link.send({"status": {"state": "camera fault"}})
        eventually(lambda: STATUSES[int(ask(b"NEXT\n")[1])] == "fault")


def test_a_port_in_use_is_named():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(crabsight.CrabsightError, match="modbus_port: cannot listen"),
        gateway(modbus_port=taken.getsockname()[1]),
    ):
        pass


def test_a_triggered_line_answers_every_trigger_while_clients_flood_it(calibration, patient_settings, tmp_path):
    (folder := tmp_path / "camera").mkdir()
    modbus, tcp, done = free_port(), free_port(), threading.Event()

    def flood(port, data):
        while not done.is_set():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 0.5) as connection:
                for _ in range(50):
                    connection.sendall(data)

    options = ("--calibration", calibration, "--triggered", "--modbus-port", modbus, "--tcp-port", tcp)
    options += ("--settings", patient_settings)
    with crabsight_process("line", folder, *options, port=tcp, log=tmp_path / "log") as line, plc_at(modbus) as plc:
        read(plc)  # connect now, because the flood may take every free connection
        floods = [(modbus, np.random.default_rng(0).bytes(4096)), (tcp, b"STATUS\n" * 500), (tcp, b"x" * 4096)]
        for thread in floods:
            threading.Thread(target=flood, args=thread, daemon=True).start()
        answers = []
        try:
            for number, photo in enumerate([scene(330, 950), scene(), scene(size=(640, 480))], 1):
                for _ in range(2):  # as a PLC that writes on every scan
                    plc.write_register(registers.TRIGGER, number)
                time.sleep(0.2)
                write_file(folder / f"{number}.jpg", photo)
                more = True
                while more:
                    values = eventually(lambda: (values := read(plc))["id"] and values)
                    plc.write_register(registers.ACKNOWLEDGE, values["id"])
                    answers.append((values["trigger"], STATUSES[values["status"]], more := values["more"]))
        finally:
            done.set()
        assert answers == [(1, "pick", 1), (1, "pick", 0), (2, "empty", 0), (3, "fault", 0)]
        eventually(lambda: STATES[read(plc)["state"]] == "wrong frame size")
        assert (read(plc)["missed_triggers"], line.poll()) == (0, None)
    assert "Traceback" not in (tmp_path / "log").read_text("utf-8")


def retained(port, topic):
    command = [program("mosquitto_sub"), "-p", str(port), "-t", topic, "-C", "1", "-W", "1"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout or "{}")


def test_a_line_reports_and_outlives_the_loss_of_its_camera_and_its_broker(calibration, tmp_path):
    write_file(tmp_path / "right/0.jpg", scene(640))
    write_file(tmp_path / "small/0.jpg", scene(size=(640, 480)))
    camera, mqtt, log = free_port(), free_port(), tmp_path / "log"
    source, options = (
        f"rtsp://line:s3cret@127.0.0.1:{camera}/belt",
        ("--json", tmp_path / "out.jsonl", "--monitor", tmp_path),
    )
    rtsp_camera(camera, tmp_path, 5), program("mosquitto_sub")  # skip now if they are missing

    def reaches(**wanted):
        eventually(lambda: wanted.items() <= read_status(tmp_path).items())

    with crabsight_process(
        "line",
        source,
        "--calibration",
        calibration,
        "--mqtt",
        f"mqtt://me:s3cret@127.0.0.1:{mqtt}/plant/1",
        *options,
        log=log,
    ) as line:
        with broker(mqtt), rtsp_camera(camera, tmp_path / "right", 5) as server:
            eventually(lambda: retained(mqtt, "plant/1/counts").get("counts") == {"pick": 1})
            server.send_signal(signal.SIGSTOP)  # a stall, with the connection still open
            eventually(lambda: retained(mqtt, "plant/1/status")["state"] == "camera fault")
        reaches(down=["broker"])
        with rtsp_camera(camera, tmp_path / "small", 5):
            reaches(state="wrong frame size")
        with broker(mqtt), rtsp_camera(camera, tmp_path / "right", 5):
            reaches(state="running", down=[])
            frames = read_status(tmp_path)["frames"]
            eventually(lambda: read_status(tmp_path)["frames"] > frames + 30)
            assert read_status(tmp_path)["counts"] == {"pick": 1}  # the crab is recognised
            line.terminate()
            assert line.wait(20) == 0
            assert retained(mqtt, "plant/1/status")["state"] == "stopped"
    text = log.read_text("utf-8")
    assert all(
        words in text
        for words in ("no picture from rtsp://127.0.0.1", "broker cannot be reached", "640x480", "fault is over")
    )
    assert "s3cret" not in text + (tmp_path / "status.json").read_text("utf-8")
    assert len((tmp_path / "out.jsonl").read_bytes().splitlines()) == 1


def test_a_slow_consumer_gets_the_newest_frame_and_can_count_the_drops(tmp_path):
    write_file(tmp_path / "0.jpg", scene(size=(320, 240)))
    with (
        rtsp_camera(port := free_port(), tmp_path, 30),
        closing(
            OpenCvCamera(f"rtsp://line:s3cret@127.0.0.1:{port}/belt", SourceOptions((320, 240), stall=2)).frames()
        ) as frames,
    ):
        seen = []
        for item in zip(range(200), frames, strict=False):
            if isinstance(frame := item[1], Frame) and len(seen) < 4:
                seen.append((frame.index, time.perf_counter() - frame.taken))
                time.sleep(0.6)
            elif len(seen) == 4:
                break
    assert len(seen) == 4
    assert all(later - earlier > 5 for (earlier, _), (later, _) in pairwise(seen))
    assert max(age for _, age in seen) < 0.5


@pytest.mark.parametrize(("order", "words"), [("high-first", [0x8000, 5]), ("low-first", [5, 0x8000])])
def test_an_encoders_count_comes_in_by_either_protocol_and_goes_out_with_results(order, words):
    with (
        gateway(word_order=order, encoder={"mm_per_count": 0.1}) as link,
        plc_at(link.ports["modbus_port"]) as plc,
        robot_at(link.ports["tcp_port"]) as ask,
    ):

        def heard():
            return eventually(lambda: [message["encoder"] for message in link.messages() if "encoder" in message])

        plc.write_register(registers.ENCODER, 9)  # half a count
        plc.write_registers(registers.ENCODER, words)
        assert heard() == [0x80000005]
        time.sleep(0.01)
        assert (ask(b"encoder,-12\n"), heard()) == (["ENCODER"], [-12])
        link.send({"results": [pick(1, encoder=-7, gate_count=70_000, grams=123.4)]})
        values = eventually(lambda: (values := read(plc))["id"] and values)
        assert (values["encoder"], values["gate_count"], values["weight"]) == (-7, 70_000, 12_340)
        assert ask(b"NEXT\n")[14:] == ["-7", "70000", "123.4"]


@pytest.mark.parametrize(("trusted", "words"), [(False, "certificate is not trusted"), (True, "refuses the login")])
def test_a_brokers_refusal_is_named(tmp_path, trusted, words):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    names = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    lines = [f"listener {port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}", "allow_anonymous false"]
    write_file(tmp_path / "broker.conf", "\n".join([*lines, f"user {getpass.getuser()}", ""]))
    with (
        running(program("mosquitto"), "-c", tmp_path / "broker.conf", port=port),
        gateway(mqtt=f"mqtts://127.0.0.1:{port}", mqtt_ca=certificate if trusted else None) as link,
    ):
        eventually(lambda: any(words in str(message.get("problems")) for message in link.messages()))
