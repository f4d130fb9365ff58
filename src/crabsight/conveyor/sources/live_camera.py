"""What all cameras share: a thread that reads without pause, and connects again when it must."""

import threading
import time
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import ClassVar

from crabsight.conveyor.sources.interface import (
    TICK,
    Fault,
    Frame,
    Frames,
    FrameSource,
    Ready,
    SourceOptions,
    unless_black,
)
from crabsight.core.i18n import tr


class LiveCamera(FrameSource):
    """Only the newest frame is kept, so that a slow consumer never falls behind."""

    opening: ClassVar[float]  # seconds that connecting may take

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        self._newest: Frame | Ready | None = None
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._problem: str | None = None  # why there are no frames, if that is known
        self._retry_after = 0.5  # seconds

    @abstractmethod
    def _stream(self) -> Iterator[Frame | Ready | None]:
        """Connect, and yield until the connection fails. `Ready` says that a fired camera is still there."""

    @property
    @abstractmethod
    def _shown_name(self) -> str: ...

    def frames(self) -> Frames:
        (reader := threading.Thread(target=self._read, daemon=True)).start()
        due, is_black = time.perf_counter() + self._options.stall + self.opening, False
        try:
            while True:
                with self._arrived:
                    self._arrived.wait_for(lambda: self._newest, TICK)
                    item, self._newest = self._newest, None
                if item:
                    due = time.perf_counter() + self._options.stall
                if isinstance(item, Frame):
                    is_black = isinstance(checked := unless_black(item), Fault)
                    yield checked
                elif not item and (self._problem or time.perf_counter() > due):
                    yield Fault(self._problem or tr("no picture from {camera}", camera=self._shown_name))
                else:
                    yield None if is_black else item
        finally:
            self._closed.set()
            reader.join(6)  # FFmpeg can crash a process that exits under it

    def _read(self) -> None:
        numbers = count()
        while not self._closed.is_set():
            for item in self._stream():
                if self._closed.is_set():
                    break
                with self._arrived:
                    if isinstance(item, Frame) or (item and not self._newest):
                        self._newest = replace(item, index=next(numbers)) if isinstance(item, Frame) else item
                        self._problem = None
                        self._arrived.notify()
            self._closed.wait(self._retry_after)
