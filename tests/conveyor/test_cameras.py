"""Industrial cameras: on GenICam's own simulator, and on a fake for the triggers, exposure and clock that it lacks."""

import socket
import threading
import time
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import genicam
import numpy as np
import pytest
from genicam import genapi
from peers import eventually, free_port, rtsp_camera

import crabsight
from crabsight.calibration.board import Board
from crabsight.conveyor.camera_check import BoardPhotos, picture_quality
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.sources import genicam_camera
from crabsight.conveyor.sources.clock import CameraClock
from crabsight.conveyor.sources.genicam_camera import GenicamCamera, to_rgb
from crabsight.conveyor.sources.interface import CameraOptions, Fault, Frame, Ready, SourceOptions
from crabsight.conveyor.sources.opencv_camera import OpenCvCamera
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene

SIMULATOR = Path(genicam.__file__).with_name("viky.cti")


def first(kind, items, seconds=20):
    deadline = time.monotonic() + seconds
    return next(item for item in items if isinstance(item, kind) or time.monotonic() > deadline)


@pytest.mark.parametrize("pixel_format", ["Mono8", "RGBa8"])
def test_the_simulator_streams(pixel_format):
    options = SourceOptions(camera=CameraOptions(SIMULATOR, pixel_format=pixel_format))
    with closing(GenicamCamera("genicam:1", options).frames()) as frames:
        pixels = first(Frame, frames).pixels
    assert (pixels.shape, np.ptp(pixels, axis=2).any()) == ((400, 400, 3), pixel_format != "Mono8")


@pytest.mark.parametrize(
    ("source", "camera", "message"),
    [
        ("genicam:", {}, "several cameras"),
        ("genicam:1", {"exposure_us": 500}, "camera.exposure_us: this camera has no"),
        ("genicam:1", {"pixel_format": "BayerRG8"}, "may be RGBa8, Mono8"),
        ("genicam:1", {"producer": "nothing.cti"}, "no such GenTL producer"),
        ("genicam:1", {"producer": __file__}, "test_cameras.py: cannot be loaded"),
    ],
)
def test_what_a_camera_cannot_do_is_named_at_the_start(calibration, source, camera, message):
    with pytest.raises(crabsight.CrabsightError, match=message):
        next(crabsight.line(source, calibration=calibration, camera={"producer": SIMULATOR} | camera))


def test_the_command_lists_cameras_and_shows_one(command, tmp_path):
    env = {"GENICAM_GENTL64_PATH": str(SIMULATOR.parent)}
    assert "genicam:2  Machine Vision Games Ltd. Viky" in command("camera", env=env).stdout
    shown = command("camera", "genicam:2", "--seconds", 0.6, "--view", "view.jpg", env=env)
    assert (shown.returncode, shown.stdout.count("400x400"), (tmp_path / "view.jpg").exists()) == (0, 2, True)
    absent = command("camera", "genicam:77", env=env)
    assert (absent.returncode, "found: 0, 1, 2" in absent.stderr) == (2, True)


@pytest.mark.parametrize(("pattern", "order"), [("RG", "RGGB"), ("GR", "GRBG"), ("GB", "GBRG"), ("BG", "BGGR")])
@pytest.mark.parametrize("bits", [8, 12])
def test_bayer_mosaics_keep_their_colours(pattern, order, bits):
    tile = np.reshape([{"R": 200, "G": 100, "B": 30}[letter] << (bits - 8) for letter in order], (2, 2))
    padded = np.pad(np.tile(tile, (4, 4)), [(0, 0), (0, 4)]).astype(np.uint8 if bits == 8 else np.uint16)
    assert to_rgb(padded.ravel(), f"Bayer{pattern}{bits}", 8, 8)[4, 4].tolist() == [200, 100, 30]


def test_a_cameras_clock_takes_the_jitter_out_of_arrival_times():
    clock, delays = CameraClock(), [0.004, 0.030, 0.002, 0.050, 0.011]
    taken = [clock.taken(7000 + tick, 50 + tick + delay) - 50 - tick for tick, delay in enumerate(delays)]
    assert taken == pytest.approx([0.004, 0.004, 0.002, 0.002, 0.002], abs=3e-4)
    assert clock.taken(0.5, 60) == 60  # it has restarted


class Node:
    def __init__(self, camera, value):
        self._camera, self.value = camera, value

    def get_value(self, ignore_cache):
        if not self._camera.is_plugged_in:
            raise genapi.RuntimeException("unplugged")
        return self.value


class FakeCamera:
    """As much of a Harvester, an ImageAcquirer and a Buffer as is used. It takes the next photo when it is fired."""

    def __init__(self, photos):
        features = ("ExposureTime", "ExposureAuto", "Gain", "TriggerMode", "TriggerSource")
        self.nodes = SimpleNamespace(**{name: Node(self, None) for name in features})
        self._photos, self._fired, self.is_plugged_in = iter(photos), threading.Semaphore(0), True
        self.nodes.TriggerSoftware = SimpleNamespace(execute=self._fired.release)
        self.remote_device, self.timestamp_frequency = SimpleNamespace(node_map=self.nodes), 125_000_000

    @property
    def device_info_list(self):
        return [SimpleNamespace(serial_number="DA01")] * self.is_plugged_in

    def create(self, _index):
        return self

    def start(self):
        pass

    def try_fetch(self, timeout):
        if not self._fired.acquire(timeout=timeout):
            return None
        pixels, self.timestamp = next(self._photos), round(time.perf_counter() * self.timestamp_frequency)
        image = SimpleNamespace(data=pixels.ravel(), data_format="RGB8", width=pixels.shape[1], height=len(pixels))
        self.payload = SimpleNamespace(components=[image])
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.fixture
def fake(monkeypatch):
    crabs = [[DrawnCrab(320, 240, 200, 70 * seed, "male", seed=seed)] for seed in range(3)]
    camera = FakeCamera([draw_scene(own, 640, 480, np.random.default_rng(0))[0] for own in crabs])
    monkeypatch.setattr(genicam_camera, "open_harvester", lambda _: camera)
    return camera


def test_a_fired_camera_may_be_silent_but_not_absent(fake):
    options = SourceOptions(stall=0.3, camera=CameraOptions(exposure_us=400, gain_db=0, trigger="line0"))
    with closing(GenicamCamera("genicam:DA01", options).frames()) as frames:
        assert not any(isinstance(item, Fault) for item in islice(frames, 15))
        settings = [
            getattr(fake.nodes, name).value for name in ("ExposureAuto", "ExposureTime", "Gain", "TriggerSource")
        ]
        assert settings == ["Off", 400, 0, "Line0"]
        fake.is_plugged_in = False
        assert "camera DA01" in first(Fault, frames).reason
        fake.is_plugged_in = True
        first(Ready, frames)
        fake.nodes.TriggerSoftware.execute()
        assert first(Frame, frames).fired


def test_a_plcs_trigger_fires_the_camera_and_each_frame_stands_alone(fake):
    port, read = free_port(), []

    def plc():
        eventually(lambda: fake.nodes.TriggerMode.value)
        time.sleep(2)
        read.extend(islice(filter(None, crabsight.simulate_plc(port, trigger_every=0.15)), 3))

    (thread := threading.Thread(target=plc, daemon=True)).start()
    options = {
        "triggered": True,
        "modbus_port": port,
        "camera": {"trigger": "software"},
        "trace": False,
        "expire_ms": 60_000,
    }
    with closing(crabsight.line("genicam:DA01", calibration=flat_calibration((640, 480), 1), **options)) as results:
        assert [result["heading_deg"] for result in islice(results, 3)] == pytest.approx([0, 70, 140], abs=8)
        thread.join(10)
    assert [result["status"] for result in read] == ["pick"] * 3


def test_a_refused_password_is_named_and_not_tried_again_at_once(tmp_path):
    write_file(tmp_path / "0.jpg", encode_jpeg(np.full((240, 320, 3), 99, np.uint8)))
    with rtsp_camera(port := free_port(), tmp_path, 5):
        camera, tries = OpenCvCamera(f"rtsp://line:wrong@127.0.0.1:{port}/belt", SourceOptions()), []
        camera._open = lambda opener=camera._open: tries.append(1) or opener()
        with closing(camera.frames()) as frames:
            assert "refuses the user, password or path" in first(Fault, frames).reason
            list(islice(frames, 25))
    assert len(tries) == 1


@contextmanager
def fired_network_camera(pauses):
    """Motion JPEG over HTTP, with a frame after each pause."""

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n")
            for number, pause in enumerate(pauses):
                time.sleep(pause)
                jpeg = encode_jpeg(np.full((960, 1280, 3), 50 + 50 * number, np.uint8))
                connection.sendall(
                    b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
                )
            time.sleep(2)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/video"


def test_every_frame_of_a_fired_network_camera_arrives_however_long_the_pause():
    with (
        fired_network_camera([0.3, 4, 1]) as url,
        closing(OpenCvCamera(url, SourceOptions(stall=6, triggered=True)).frames()) as frames,
    ):
        assert [first(Frame, frames, 8).pixels[0, 0, 0] for _ in range(3)] == [50, 100, 150]


def test_a_fired_camera_whose_frames_would_come_late_is_refused(tmp_path):
    write_file(tmp_path / "0.jpg", encode_jpeg(np.full((240, 320, 3), 99, np.uint8)))
    with (
        rtsp_camera(port := free_port(), tmp_path, 1),
        closing(
            OpenCvCamera(f"rtsp://line:s3cret@127.0.0.1:{port}/belt", SourceOptions(stall=9, triggered=True)).frames()
        ) as frames,
    ):
        assert "a frame late" in first(Frame | Fault, frames).reason


def test_focus_falls_with_blur_but_not_with_the_light():
    sharp = cv2.cvtColor(Board().picture(60), cv2.COLOR_GRAY2RGB)
    (focus, level, clipped), dim = picture_quality(sharp), picture_quality(sharp // 3)
    assert picture_quality(cv2.GaussianBlur(sharp, (0, 0), 2))[0] < focus / 2
    assert (dim, clipped > 20) == (pytest.approx((focus, level / 3, 0), rel=0.05), True)


def test_a_board_photo_is_saved_once_for_each_pose_at_rest(tmp_path):
    board = cv2.cvtColor(np.pad(Board().picture(50), 150, constant_values=255), cv2.COLOR_GRAY2RGB)
    photos = BoardPhotos(tmp_path, Board())
    saved = [photos.offer(np.roll(board, shift, axis=1)) for shift in (0, 0, 0, 40, 80, 80, 0, 0)]
    assert [path and path.name for path in saved] == [
        None,
        "board-01.png",
        None,
        None,
        None,
        "board-02.png",
        None,
        None,
    ]
