"""The Virtual Motion Capture protocol: bones for an avatar, and trackers."""

from pyglm import glm

from edge.geometry import unity
from edge.geometry.rotations import Vector
from edge.outputs.bundle import BundleSink, Message
from edge.outputs.trackers import VirtualTracker
from edge.tracking.bones import BONE_INDEX, BONE_NAMES
from edge.tracking.result import Result

_IDENTITY_POSE = (0, 0, 0, 0, 0, 0, 1)
_LEG = BONE_INDEX["LeftLowerLeg"], BONE_INDEX["LeftFoot"]
_ANKLE_HEIGHT = 0.08


class VmcSink(BundleSink):
    def __init__(
        self, address: str, trackers: list[VirtualTracker], avatar: list[Vector] | None = None
    ) -> None:
        """`avatar` has each bone's rest position in its parent, from `read_vrm_offsets`.

        A receiver applies positions as well as rotations, so without it the avatar takes on the
        wearer's proportions.
        """
        self._trackers, self._avatar = trackers, avatar
        messages: list[Message] = [
            ("/VMC/Ext/OK", [1], 0),
            ("/VMC/Ext/T", [], 1),
            ("/VMC/Ext/Root/Pos", ["root"], 7),
            *(("/VMC/Ext/Bone/Pos", [name], 7) for name in BONE_NAMES),
            *(("/VMC/Ext/Tra/Pos", [f"segdepth-{tracker.number}"], 7) for tracker in trackers),
        ]
        super().__init__(address, "VMC", messages)

    def write(self, result: Result) -> None:
        if not (world := result.world):
            return
        bones = world.bones
        hips = unity.convert_position(bones.positions[0] - Vector(0, world.floor, 0))
        offsets = self._avatar or [*map(unity.convert_offset, bones.offsets)]
        if self._avatar:  # scaled, so that the avatar's own legs reach the floor
            leg_length = sum(glm.length(bones.offsets[bone]) for bone in _LEG)
            hips *= self._avatar[0].y / (leg_length + _ANKLE_HEIGHT)
        values = [result.time, *_IDENTITY_POSE]
        values += unity.flatten_pose(hips, unity.convert_rotation(bones.rotations[0]))
        for offset, rotation in zip(offsets[1:], bones.local_rotations[1:], strict=True):
            values += unity.flatten_pose(offset, unity.convert_local_rotation(rotation))
        for tracker in self._trackers:
            values += unity.flatten_pose(*tracker.get_unity_pose(bones))
        self.send_values(values)
