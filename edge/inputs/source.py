"""The base class of frame sources, which read ahead of the tracker on their own thread."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from time import monotonic

from edge.geometry.calibration import Calibration
from edge.imaging.frame import Frame
from edge.inputs.headset import HeadsetPoseSource

STALL_TIMEOUT_SECONDS = 0.35
_QUEUE_LENGTH = 2


class FrameSource(ABC):
    is_live = False  # a live source yields its newest frame, and counts the others as dropped
    is_sequence = True  # False for image files, which are independent of each other
    is_paced = False  # True for a recording that plays in real time
    frame_rate = 30.0  # nominal
    frame_count: int | None = None
    calibration = Calibration()  # a recording directory has its own, and its own headset poses
    headset: HeadsetPoseSource | None = None

    def __init__(self, description: str) -> None:
        self.description = description
        self.dropped_count = self.damaged_count = 0
        self.stop_event = threading.Event()
        self.start_time = monotonic()
        self._condition = threading.Condition()
        self._queue: deque[Frame] = deque()
        self._has_ended = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._fill_queue, name="capture", daemon=True)

    @abstractmethod
    def read_frames(self) -> Iterator[Frame]:
        """Yield frames as they arrive, until the source ends or `stop_event` is set."""

    def wait_until_due(self, time: float) -> float:
        """Return a recorded frame's capture time. If `is_paced`, wait until `time` has come."""
        if not self.is_paced:
            return monotonic()
        self.stop_event.wait(self.start_time + time - monotonic())
        return self.start_time + time

    def _release_resources(self) -> None:  # noqa: B027
        """Called by `close`, once no thread is reading."""

    def __enter__(self) -> "FrameSource":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stop_event.set()
        with self._condition:
            self._condition.notify_all()
        if self._thread.is_alive():
            self._thread.join(2)
        if not self._thread.is_alive():
            self._release_resources()

    def __iter__(self) -> Iterator[Frame]:
        """While a live source is stalled, yield frames without an image."""
        self.start_time = monotonic()
        self._thread.start()
        last = Frame(None)
        while not self.stop_event.is_set():
            with self._condition:
                self._condition.wait_for(
                    lambda: self._queue or self._has_ended, STALL_TIMEOUT_SECONDS
                )
                frame = self._queue.popleft() if self._queue else None
                has_ended = self._has_ended
                self._condition.notify_all()
            if frame:
                yield (last := frame)
            elif self._error:
                raise self._error
            elif has_ended:
                return
            elif self.is_live:
                now = monotonic()
                yield replace(last, image=None, time=now - self.start_time, capture_time=now)

    def _fill_queue(self) -> None:
        def can_append() -> bool:
            return len(self._queue) < _QUEUE_LENGTH or self.stop_event.is_set()

        try:
            for frame in self.read_frames():
                with self._condition:
                    if self.is_live:
                        self.dropped_count += len(self._queue)
                        self._queue.clear()
                    self._condition.wait_for(can_append)
                    self._queue.append(frame)
                    self._condition.notify_all()
                if self.stop_event.is_set():
                    break
        except Exception as error:
            self._error = error
        finally:
            with self._condition:
                self._has_ended = True
                self._condition.notify_all()
