"""Training for the page: `python -m crabsight.web.train_worker JOB_FOLDER DATA`, with progress as JSON lines."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

import crabsight
from crabsight.core.files import write_file
from crabsight.core.i18n import using_language
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.web.jobs import Job
from crabsight.web.refusals import for_the_page, reason_for
from crabsight.web.training import EARLIER_RUN, PREVIEW_FILE

_LOG_SECONDS = 0.5
_PREVIEW_SIDE = 1000


def main(job: Job, data: str) -> None:
    started, done, stored = time.monotonic(), threading.Event(), job.read()
    latest: dict[str, Any] = {"fraction": 0, "history": []}

    def note(progress: Any) -> None:
        left = progress.elapsed * (1 / progress.fraction - 1)
        latest.update(fraction=progress.fraction, seconds_left=round(left), history=list(progress.history))
        if progress.preview and "preview" not in latest and Path(progress.preview["path"]).exists():
            photo = read_photo(Path(progress.preview["path"]), _PREVIEW_SIDE).shrunk(_PREVIEW_SIDE)
            write_file(job.folder / PREVIEW_FILE, encode_jpeg(photo.pixels))
            latest["preview"] = {"width": photo.width, "height": photo.height, "detections": []}
        if "preview" in latest:
            latest["preview"] = latest["preview"] | {"detections": progress.preview["detections"]}

    def keep_telling() -> None:
        try:
            while not done.wait(_LOG_SECONDS):
                print(json.dumps(latest.copy()), flush=True)
        except OSError:  # the server has gone, and the last checkpoint is whole
            os._exit(1)

    (teller := threading.Thread(target=keep_telling)).start()
    start = earlier if (earlier := job.folder / EARLIER_RUN).exists() else None
    last: dict[str, Any]
    try:
        with using_language(stored.get("language", "en")):
            options = {"start": start, "minutes": stored["minutes"], "started": started, "on_progress": note}
            last = {"summary": crabsight.train(data, job.result, **options)}
    except (crabsight.CrabsightError, OSError) as error:
        last = {"error": for_the_page(reason_for(error), job.folder.parents[1])}
    finally:
        done.set()
        teller.join()
    print(json.dumps(latest), json.dumps(last), sep="\n", flush=True)


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])), sys.argv[2])
