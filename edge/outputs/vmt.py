"""SteamVR trackers, through the Virtual Motion Tracker (VMT) driver."""

from pythonosc.osc_message_builder import build_msg

from edge.geometry import unity
from edge.outputs.bundle import BundleSink
from edge.outputs.trackers import VirtualTracker
from edge.tracking.result import Result

_DISABLED, _TRACKER = 0, 1


class VmtSink(BundleSink):
    def __init__(self, address: str, trackers: list[VirtualTracker], is_raw_space: bool) -> None:
        """`is_raw_space` is for headset poses from VMT itself. Others are in the room's space."""
        self._trackers = trackers
        self._path = "/VMT/Raw/Unity" if is_raw_space else "/VMT/Room/Unity"
        self._has_sent = False
        super().__init__(address, "VMT", [(self._path, [t.number, _TRACKER], 8) for t in trackers])

    def write(self, result: Result) -> None:
        if world := result.world:
            poses = [unity.flatten_pose(*t.get_unity_pose(world.bones)) for t in self._trackers]
            self.send_values([value for pose in poses for value in (0, *pose)])  # no time offset
            self._has_sent = True

    def close(self) -> None:
        """Turn the trackers off, or SteamVR would keep them frozen where they were."""
        for tracker in self._trackers if self._has_sent else ():
            arguments = [tracker.number, _DISABLED, *[0.0] * 7, 1.0]
            self.send_datagram(build_msg(self._path, arguments).dgram)
        super().close()
