"""The virtual trackers that are attached to the body, numbered as in SlimeVR."""

from typing import NamedTuple

from edge.common.errors import UserError
from edge.geometry import unity
from edge.geometry.rotations import Rotation, Vector
from edge.tracking.bones import BONE_INDEX, Bones

# By group: each tracker's number, the bone that gives its position, and the one for its rotation.
_GROUPS = {
    "hip": [(1, "Hips", "Hips")],
    "feet": [(2, "LeftFoot", "LeftFoot"), (3, "RightFoot", "RightFoot")],
    "knees": [(4, "LeftLowerLeg", "LeftUpperLeg"), (5, "RightLowerLeg", "RightUpperLeg")],
    "chest": [(6, "Spine", "Spine")],
    "elbows": [(7, "LeftLowerArm", "LeftUpperArm"), (8, "RightLowerArm", "RightUpperArm")],
}


class VirtualTracker(NamedTuple):
    number: int
    position_bone: int
    rotation_bone: int

    def get_unity_pose(self, bones: Bones) -> tuple[Vector, Rotation]:
        position, rotation = (
            bones.positions[self.position_bone],
            bones.rotations[self.rotation_bone],
        )
        return unity.convert_position(position), unity.convert_rotation(rotation)


def parse_trackers(names: str) -> list[VirtualTracker]:
    """`names` is "all", or comma-separated groups."""
    groups = set(_GROUPS if names == "all" else names.replace(" ", "").split(","))
    if not groups <= _GROUPS.keys():
        raise UserError(f"`trackers` is {names}; expected all, or some of {','.join(_GROUPS)}.")
    return sorted(
        VirtualTracker(number, BONE_INDEX[position_bone], BONE_INDEX[rotation_bone])
        for group in groups
        for number, position_bone, rotation_bone in _GROUPS[group]
    )
