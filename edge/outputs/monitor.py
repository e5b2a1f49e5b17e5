"""Counts and timings of a run, and the next step when something is wrong."""

from collections import deque
from statistics import median
from time import monotonic

from edge.inputs.headset import HeadsetPoseSource
from edge.inputs.source import FrameSource
from edge.outputs.sink import Sink
from edge.tracking.result import Result

MOUNTING_ADVICE = (
    "Nobody found. The camera should be a fisheye of 160 degrees or more, 5 to 20 cm in front of "
    "the eyes, pointing down at the body, with the chest and both shoulders in view."
)


class RunMonitor(Sink):
    name = "monitor"

    def __init__(self, source: FrameSource, headset: HeadsetPoseSource | None) -> None:
        self.source, self.headset = source, headset
        self.outputs: list[Sink] = []
        self.latest: Result | None = None
        self.frame_count = self.tracked_count = self.world_count = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=120)  # arrival time and latency

    def write(self, result: Result) -> None:
        self.latest = result
        if result.frame.image is not None:
            self.frame_count += 1
            self.tracked_count += result.pose.joints is not None
            self.world_count += result.world is not None
            self._recent.append((now := monotonic(), now - result.frame.capture_time))

    @property
    def frame_rate(self) -> float:
        """Over the most recent frames."""
        recent = self._recent.copy()
        return (len(recent) - 1) / (monotonic() - recent[0][0]) if len(recent) > 1 else 0.0

    @property
    def latency(self) -> float:
        """The median seconds from capture to pose."""
        return median([latency for _, latency in self._recent.copy()] or [0.0])

    def get_advice(self) -> str | None:
        """Return the first thing to fix, in the order that a frame flows."""
        if not (result := self.latest) or result.frame.image is None:
            return "The camera sends no frames. Check its cable."
        if result.pose.joints is None:
            return MOUNTING_ADVICE
        if self.headset and not result.headset_pose:
            return f"No headset pose is arriving, so nothing is sent. {self.headset.advice}"
        for sink in self.outputs:
            if sink.problem:
                return f"{sink.name}: {sink.problem}. Check that output's program and address."
        if result.world and result.world.is_mount_suspect:
            return "The camera's mount is wrong or has slipped. Run python -m edge.calibrate mount."
        return None

    def close(self) -> None:
        """It holds no resources."""
