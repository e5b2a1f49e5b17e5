"""OSC trackers, as VRChat and SlimeVR receive them."""

import math
from typing import Literal

from edge.geometry import unity
from edge.geometry.rotations import to_euler_yxz
from edge.outputs.bundle import BundleSink
from edge.outputs.trackers import VirtualTracker
from edge.tracking.bones import BONE_INDEX
from edge.tracking.extrapolation import get_head_joint
from edge.tracking.result import Result

Receiver = Literal["auto", "vrchat", "slimevr"]
_SLIMEVR_PORT = "9001"


class OscSink(BundleSink):
    """The receiver aligns our space with its own, by the tracker that is named head."""

    def __init__(
        self, address: str, trackers: list[VirtualTracker], receiver: Receiver = "auto"
    ) -> None:
        is_slimevr_port = address.rpartition(":")[2] == _SLIMEVR_PORT
        self._is_slimevr = is_slimevr_port if receiver == "auto" else receiver == "slimevr"
        self._trackers = trackers
        # SlimeVR applies the latest head pose to each tracker as it arrives, so the head is first.
        messages = [
            (f"/tracking/trackers/{name}/{component}", (), 3)
            for name in ("head", *(tracker.number for tracker in trackers))
            for component in ("position", "rotation")
        ]
        super().__init__(address, "OSC", messages)

    def write(self, result: Result) -> None:
        if not (world := result.world):
            return
        head = world.bones.rotations[BONE_INDEX["Head"]]
        # VRChat puts this point on the avatar's head bone, and SlimeVR puts it on the headset.
        anchor = world.eyes if self._is_slimevr else get_head_joint(world.eyes, head)
        # Only yaw is sent, because SlimeVR would tilt every tracker by any pitch or roll.
        twist = unity.convert_rotation(head)
        yaw = math.remainder(2 * math.degrees(math.atan2(twist.y, twist.w)), 360)
        values = [*unity.convert_position(anchor), 0, yaw, 0]
        for tracker in self._trackers:
            position, rotation = tracker.get_unity_pose(world.bones)
            values += (*position, *to_euler_yxz(rotation))
        self.send_values(values)
