"""Training for the page: `python -m crabsight.web.train_worker DATA OUT MINUTES`, with progress as JSON lines."""

import json
import os
import sys
import threading
import time
from typing import Any

import crabsight

_LOG_SECONDS = 0.5  # seconds


def main(data: str, out: str, minutes: str) -> None:
    started, latest, done = time.monotonic(), {"fraction": 0, "history": []}, threading.Event()

    def note(progress: Any) -> None:
        left = progress.elapsed * (1 / progress.fraction - 1)
        latest.update(fraction=progress.fraction, seconds_left=round(left), history=list(progress.history))

    def keep_telling() -> None:
        try:
            while not done.wait(_LOG_SECONDS):
                print(json.dumps(latest), flush=True)
        except OSError:  # the server has gone, and the last checkpoint is whole
            os._exit(1)

    (teller := threading.Thread(target=keep_telling)).start()
    try:
        last = {"summary": crabsight.train(data, out, started=started, on_progress=note, minutes=float(minutes))}
    except (crabsight.CrabsightError, OSError) as error:
        last = {"error": str(error)}  # type: ignore[dict-item]
    finally:
        done.set()
        teller.join()
    print(json.dumps(latest), json.dumps(last), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
