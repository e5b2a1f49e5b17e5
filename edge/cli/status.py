"""The live status line, advice when a problem lasts, and the closing summary."""

import logging
from contextlib import ExitStack
from time import monotonic

from edge.cli.terminal import console, show_live_text
from edge.outputs.monitor import MOUNTING_ADVICE, RunMonitor
from edge.outputs.sink import Sink
from edge.tracking.result import Result

logger = logging.getLogger(__name__)

_ADVICE_DELAY_SECONDS = 3
_REFRESH_SECONDS = 0.25


class StatusSink(Sink):
    name = "status"

    def __init__(self, monitor: RunMonitor) -> None:
        self._monitor = monitor
        self._refresh_time = self._last_world_time = 0.0
        self._shown_advice: set[str | None] = {None}
        self._is_stalled = False
        self._display = ExitStack()
        self._show_line = self._display.enter_context(show_live_text())

    def write(self, result: Result) -> None:
        frame, now = result.frame, monotonic()
        if frame.image is None and not self._is_stalled:
            logger.warning("The camera has stopped. Waiting for it to reconnect.")
        self._is_stalled = frame.image is None
        if self._is_stalled:
            return
        if result.world:
            self._last_world_time = frame.time
        elif frame.time - self._last_world_time > _ADVICE_DELAY_SECONDS:
            self._show_advice(self._monitor.get_advice())
        if console.is_terminal and now - self._refresh_time > _REFRESH_SECONDS:
            self._refresh_time = now
            state = "nobody in view" if result.pose.joints is None else "tracking"
            statistics = self._format_statistics(self._monitor.frame_rate)
            self._show_line(f"{statistics}, {state}")

    def _show_advice(self, advice: str | None) -> None:
        if advice not in self._shown_advice:
            self._shown_advice.add(advice)
            logger.warning(advice)

    def _format_statistics(self, frame_rate: float) -> str:
        monitor, source = self._monitor, self._monitor.source
        parts = [f"{monitor.frame_count} frames", f"{monitor.tracked_count} with a body"]
        parts.append(f"{frame_rate:.0f} fps")
        if source.is_live:
            parts.append(f"{1000 * monitor.latency:.1f} ms from capture")
            parts.append(f"{source.dropped_count} dropped")
        if source.damaged_count:
            parts.append(f"{source.damaged_count} damaged")
        return ", ".join(parts)

    def close(self) -> None:
        self._display.close()
        if frame_count := self._monitor.frame_count:
            if not self._monitor.tracked_count:
                self._show_advice(MOUNTING_ADVICE)
            seconds = monotonic() - self._monitor.source.start_time
            logger.info(self._format_statistics(frame_count / seconds))
