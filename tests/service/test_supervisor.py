import re
import shutil
import threading

import psutil
from peers import eventually, free_port

from crabsight.service.supervisor import log_file, supervise


def test_a_killed_line_starts_again_and_a_stopped_one_ends_in_order(tmp_path, calibration):
    (tmp_path / "inbox").mkdir()
    shutil.copy(calibration, tmp_path / "flat.json")
    settings, stop = tmp_path / "产线.toml", threading.Event()
    settings.write_text(f'source = "inbox"\ncalibration = "flat.json"\ntcp_port = {free_port()}\n', "utf-8")
    (supervisor := threading.Thread(target=supervise, args=[settings, stop])).start()

    def log():
        return log_file(settings).read_text("utf-8") if log_file(settings).exists() else ""

    try:
        eventually(lambda: "Listening" in log(), 90)
        psutil.Process(int(re.search(r"process (\d+)", log())[1])).kill()
        eventually(lambda: log().count("Listening") == 2, 90)
    finally:
        stop.set()
        supervisor.join()
    assert log().rstrip().endswith("ended with status 130.")
