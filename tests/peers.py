"""Real processes on loopback: crabsight's own servers, and the factory peers that they talk to."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

SYSTEM_PYTHON = "/usr/bin/python3"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=30):
    """The first truthy value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def data_home(folder):
    """The environment in which a user's data goes to `folder`."""
    return dict.fromkeys(("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(folder))


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def program(name):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"Wine has no {name}" if sys.platform == "win32" else f"{name} is not installed")
    return path


@contextmanager
def running(*command, port=None, log=None, **options):
    with (log or Path(os.devnull)).open("ab") as file:
        process = subprocess.Popen([*map(str, command)], stdout=file, stderr=file, **options)
        try:
            if port:
                eventually(lambda: process.poll() is not None or listens(port))
                assert process.poll() is None, log and log.read_text("utf-8")
            yield process
        finally:
            process.kill()
            process.wait()


def crabsight_process(*arguments, env=os.environ, **options):
    return running(sys.executable, "-m", "crabsight", *arguments, env=env | {"PYTHONIOENCODING": "utf-8"}, **options)


def broker(port):
    return running(program("mosquitto"), "-p", port, port=port)


def rtsp_camera(port, folder, fps):
    probe = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if sys.platform == "win32":
        pytest.skip("Wine has no GStreamer")
    if (
        not Path(SYSTEM_PYTHON).exists()
        or subprocess.run([SYSTEM_PYTHON, "-c", probe], capture_output=True, check=False).returncode
    ):
        pytest.skip("GStreamer's RTSP server is not installed (gir1.2-gst-rtsp-server-1.0 and python3-gi)")
    return running(SYSTEM_PYTHON, Path(__file__).with_name("rtsp_camera.py"), port, folder, fps, port=port)
