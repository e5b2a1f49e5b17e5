"""Moves a world pose along with the headset, until the next camera frame replaces it."""

from dataclasses import replace

from edge.geometry import rotations
from edge.geometry.mount import EYE_OFFSET
from edge.geometry.rotations import Vector
from edge.geometry.skeleton import POINT_INDEX, POINTS, SIDES
from edge.inputs.headset import HeadsetPose
from edge.tracking.bones import BoneRotationSolver
from edge.tracking.world import WorldPose

# The fraction of the head's movement that each point shares, above a planted foot
_FRACTIONS = {"Head": 1, "Neck": 1, "Spine2": 0.9, "Arm": 0.95, "ForeArm": 0.9, "Hand": 0.9}
_FRACTIONS |= {"UpLeg": 0.75, "Leg": 0.4, "Foot": 0, "ToeBase": 0}
_AIRBORNE_FRACTION = 0.75
_EYE_OFFSET = Vector(*EYE_OFFSET)


def get_head_joint(eyes: Vector, rotation: rotations.Rotation) -> Vector:
    """Return the base of the skull, which a nod does not move."""
    return eyes - rotation * _EYE_OFFSET


class PoseExtrapolator:
    def __init__(self) -> None:
        self._bone_solver = BoneRotationSolver()

    def move_pose(self, world: WorldPose, then: HeadsetPose, now: HeadsetPose) -> WorldPose:
        """`world` was solved with the headset at `then`."""
        step = get_head_joint(now.position, now.rotation) - get_head_joint(
            then.position, then.rotation
        )
        shifts = [
            step * _FRACTIONS[name.removeprefix("Left").removeprefix("Right")] for name in POINTS
        ]
        sides = zip(SIDES, world.foot_contacts, then.wrists, now.wrists, strict=True)
        for side, is_planted, old_wrist, new_wrist in sides:
            if not is_planted:
                for part in ("Leg", "Foot", "ToeBase"):
                    shifts[POINT_INDEX[side + part]] = step * _AIRBORNE_FRACTION
            if old_wrist is not None and new_wrist is not None:
                shifts[POINT_INDEX[side + "Hand"]] = new_wrist - old_wrist
                shifts[POINT_INDEX[side + "ForeArm"]] = (step + new_wrist - old_wrist) / 2
        points = [p + s for p, s in zip(rotations.to_vectors(world.points), shifts, strict=True)]
        bones = replace(self._bone_solver.update(points, now.rotation), offsets=world.bones.offsets)
        return replace(world, points=rotations.to_array(points), bones=bones, eyes=now.position)
