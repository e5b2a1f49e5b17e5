"""Numbers a video's frames by their timestamps, so that lost frames leave gaps."""

from typing import NamedTuple

_TOLERANCE = 0.25  # of the nominal interval
_MAX_GAP_SECONDS = 60  # a longer jump is a discontinuity in the clock


class FramePosition(NamedTuple):
    frame_index: int
    time: float  # seconds from the first frame
    lost_count: int  # frames missing just before this one


class Timeline:
    def __init__(self, frame_rate: float) -> None:
        self._frame_rate = frame_rate
        self._previous = FramePosition(-1, -1 / frame_rate, 0)
        self._clock_offset: float | None = None
        self._regular_count = self._irregular_count = 0

    def add_frame(self, timestamp: float | None) -> FramePosition:
        index, previous_time, _ = self._previous
        time, lost_count = previous_time + 1 / self._frame_rate, 0
        if timestamp is not None:
            offset = self._clock_offset
            if offset is None or not 0 < timestamp - offset - previous_time < _MAX_GAP_SECONDS:
                self._clock_offset = timestamp - time
            else:
                time = timestamp - offset
                lost_count = self._count_lost_frames((time - previous_time) * self._frame_rate)
        self._previous = FramePosition(index + 1 + lost_count, time, lost_count)
        return self._previous

    def _count_lost_frames(self, interval_count: float) -> int:
        """A long interval means a loss only in a video whose frame rate has been constant."""
        if abs(interval_count - 1) < _TOLERANCE:
            self._regular_count += 1
            return 0
        is_constant = self._regular_count > 1 + 3 * self._irregular_count
        self._irregular_count += 1
        is_multiple = abs(interval_count - round(interval_count)) < _TOLERANCE
        return max(round(interval_count) - 1, 0) if is_constant and is_multiple else 0
