"""Sends poses at the headset's rate, since a camera's frames are fewer and arrive late."""

import threading
from dataclasses import replace
from time import monotonic

from edge.inputs.headset import HeadsetPose
from edge.inputs.headset_udp import UdpPoseSource
from edge.outputs.sink import Sink
from edge.tracking.extrapolation import PoseExtrapolator
from edge.tracking.result import Result

MAX_FRAME_AGE_SECONDS = 0.25
_MIN_INTERVAL_SECONDS = 0.004


class HeadsetRateSink(Sink):
    """Writes to `sinks` for each camera frame, and again for each headset pose that follows it."""

    def __init__(self, sinks: list[Sink], headset: UdpPoseSource) -> None:
        self.name = ", ".join(sink.name for sink in sinks)
        self._sinks, self._headset = sinks, headset
        self._extrapolator, self._lock = PoseExtrapolator(), threading.Lock()
        self._latest: Result | None = None
        self._frame_time = self._send_time = 0.0
        headset.listener = self._handle_pose

    def write(self, result: Result) -> None:
        with self._lock:
            self._latest, self._frame_time = result, monotonic()
            if pose := self._headset.get_newest_pose():
                self._send(pose)

    def _handle_pose(self, pose: HeadsetPose) -> None:
        with self._lock:
            is_due = pose.time - self._send_time > _MIN_INTERVAL_SECONDS
            if is_due and pose.time - self._frame_time < MAX_FRAME_AGE_SECONDS:
                self._send(pose)

    def _send(self, pose: HeadsetPose) -> None:
        if not ((result := self._latest) and result.world and result.headset_pose):
            return
        self._send_time = now = monotonic()
        world = self._extrapolator.move_pose(result.world, result.headset_pose, pose)
        frame = replace(result.frame, time=result.time + now - result.frame.capture_time)
        for sink in self._sinks:
            sink.write(Result(frame, result.pose, world, pose))

    def close(self) -> None:
        with self._lock:
            self._latest = self._headset.listener = None
