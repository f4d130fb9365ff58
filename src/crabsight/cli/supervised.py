"""A command that stops, as on Ctrl-C, when its standard input closes. A service has no console for Ctrl-C."""

import _thread
import os
import threading

from crabsight.cli import main


def _stop_at_the_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    _thread.interrupt_main()


if __name__ == "__main__":
    # On Windows, loading a DLL waits while anything reads standard input, so a copy is read in its place.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_stop_at_the_end_of, args=[pipe], daemon=True).start()
    main()
