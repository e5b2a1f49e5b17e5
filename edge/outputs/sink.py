"""The interface of every output, and a wrapper that keeps a slow one from delaying the tracker."""

import logging
import queue
import threading
from abc import ABC, abstractmethod
from dataclasses import replace

from edge.common.errors import UserError
from edge.tracking.result import Result

logger = logging.getLogger(__name__)


class Sink(ABC):
    name: str
    needs_image = False

    @property
    def problem(self) -> str:
        """What is going wrong at present, if anything."""
        return ""

    @abstractmethod
    def write(self, result: Result) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class AsyncSink(Sink):
    """Runs a sink on its own thread.

    When its queue is full, a recording waits. A live source cannot, so results are dropped, with a
    warning at once and a count at the end.
    """

    def __init__(self, sink: Sink, is_live: bool) -> None:
        self.name, self.dropped_count = sink.name, 0
        self._sink, self._is_live = sink, is_live
        queue_length = 8 if sink.needs_image or not is_live else 10_000
        self._queue: queue.Queue[Result | None] = queue.Queue(queue_length)
        self._error: Exception | None = None
        self._is_error_raised = False
        self._thread = threading.Thread(target=self._process_queue, name=sink.name, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        return (
            "too slow, so frames are being dropped" if self._is_live and self._queue.full() else ""
        )

    def write(self, result: Result) -> None:
        self._raise_pending_error()
        if not self._sink.needs_image:  # a long queue must not keep images in memory
            result = replace(result, frame=replace(result.frame, image=None))
        try:
            self._queue.put(result, block=not self._is_live)
        except queue.Full:
            if not self.dropped_count:
                logger.warning(f"{self.name} is too slow, so frames are being dropped from it.")
            self.dropped_count += 1

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        if self.dropped_count:
            logger.warning(f"{self.dropped_count} frames were dropped from {self.name}.")
        self._raise_pending_error()

    def _process_queue(self) -> None:
        # After a failure, keep emptying the queue, so that no writer blocks on it.
        while result := self._queue.get():
            try:
                if not self._error:
                    self._sink.write(result)
            except Exception as error:
                self._error = error
        try:
            self._sink.close()
        except Exception as error:
            self._error = self._error or error

    def _raise_pending_error(self) -> None:
        if not self._error or self._is_error_raised:
            return
        self._is_error_raised = True
        if isinstance(self._error, OSError) and not isinstance(self._error, BrokenPipeError):
            raise UserError(
                f"Cannot write {self.name}: {self._error.strerror}. Its earlier records are valid."
            )
        raise self._error
