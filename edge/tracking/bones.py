"""An avatar's bones, with rotations solved from joint positions.

At rest the avatar stands in a T-pose. Every bone's axes are then x to its left, y up and z forward.
"""

from dataclasses import dataclass

from pyglm import glm

from edge.geometry.rotations import Rotation, Vector, X, Z, align_axes, from_axis_angle, normalize
from edge.geometry.skeleton import POINT_INDEX, SIDES

# Name as in Unity's HumanBodyBones, parent, and the point where it starts. Hips is between the two.
_HIERARCHY = [
    ("Hips", None, "LeftUpLeg"),
    ("Spine", "Hips", "Spine2"),
    ("Neck", "Spine", "Neck"),
    ("Head", "Neck", "Head"),
    *(
        (side + bone, side + parent if parent not in ("Spine", "Hips") else parent, side + point)
        for bone, parent, point in (
            ("UpperArm", "Spine", "Arm"),
            ("UpperLeg", "Hips", "UpLeg"),
            ("LowerArm", "UpperArm", "ForeArm"),
            ("LowerLeg", "UpperLeg", "Leg"),
            ("Foot", "LowerLeg", "Foot"),
            ("Hand", "LowerArm", "Hand"),
            ("Toes", "Foot", "ToeBase"),
        )
        for side in SIDES
    ),
]
BONE_NAMES = tuple(name for name, _, _ in _HIERARCHY)
BONE_INDEX = {name: index for index, name in enumerate(BONE_NAMES)}
PARENT_INDICES = [BONE_INDEX[parent or "Hips"] for _, parent, _ in _HIERARCHY]
_START_POINTS = [POINT_INDEX[point] for _, _, point in _HIERARCHY]


@dataclass(frozen=True, eq=False)
class Bones:
    positions: list[Vector]  # in the world
    rotations: list[Rotation]  # from each bone's axes to the world's
    offsets: list[Vector]  # each bone's start in its parent's axes, averaged over time

    @property
    def local_rotations(self) -> list[Rotation]:
        """Relative to the parent. The first, Hips, stays relative to the world."""
        world = self.rotations
        children = zip(world[1:], PARENT_INDICES[1:], strict=True)
        return [
            world[0],
            *(glm.conjugate(world[parent]) * rotation for rotation, parent in children),
        ]


def get_pelvis(points: list[Vector]) -> Vector:
    return (points[POINT_INDEX["LeftUpLeg"]] + points[POINT_INDEX["RightUpLeg"]]) / 2


class _LimbSolver:
    """Two bones and the hinge between them. A hand or a foot follows the lower one."""

    def __init__(self, names: list[str], bend_sign: int, to_rest: Rotation) -> None:
        """Rotations are solved for a limb that points down at rest. `to_rest` corrects them."""
        self.bones, self._bend_sign, self._to_rest = (
            [BONE_INDEX[name] for name in names],
            bend_sign,
            to_rest,
        )
        self._hinge: Vector | None = None

    def update_rotations(
        self, rotations: list[Rotation], positions: list[Vector], trunk: Vector
    ) -> None:
        """A straight limb has no measurable hinge axis, so the last one decays to `trunk`."""
        top, middle, end = self.bones
        upper = normalize(positions[top] - positions[middle])
        lower = normalize(positions[middle] - positions[end])
        measured = glm.cross(upper, lower) * self._bend_sign
        # In a fully folded limb the sine is small too, and the previous axis still holds.
        weight = min(max((glm.length(measured) - 0.2) / 0.5, 0), 1) ** 2
        previous = trunk if self._hinge is None else self._hinge + trunk * 0.04
        hinge = previous * (1 - weight) + normalize(measured) * weight
        self._hinge = hinge = normalize(hinge - upper * glm.dot(hinge, upper))
        rotations[top] = align_axes(upper, hinge) * self._to_rest
        rotations[middle] = rotations[end] = align_axes(lower, hinge) * self._to_rest


_ARM, _LEG = ("UpperArm", "LowerArm", "Hand"), ("UpperLeg", "LowerLeg", "Foot")
_FOOT_TO_REST = from_axis_angle(X, 72)


class BoneRotationSolver:
    def __init__(self) -> None:
        # Elbows bend forwards and knees backwards.
        self._arms = [
            _LimbSolver([side + part for part in _ARM], -1, from_axis_angle(Z, degrees))
            for side, degrees in zip(SIDES, (-90, 90), strict=True)
        ]
        self._legs = [_LimbSolver([side + part for part in _LEG], 1, Rotation()) for side in SIDES]
        self._offsets = [Vector()] * len(BONE_NAMES)
        self._sample_count = 0

    def update(self, points: list[Vector], head: Rotation) -> Bones:
        positions, rotations = [points[start] for start in _START_POINTS], [head] * len(BONE_NAMES)
        shoulders = normalize(points[POINT_INDEX["LeftArm"]] - points[POINT_INDEX["RightArm"]])
        hips = normalize(points[POINT_INDEX["LeftUpLeg"]] - points[POINT_INDEX["RightUpLeg"]])
        positions[0] = get_pelvis(points)
        for bone, left in enumerate((hips, shoulders, shoulders + head * X)):
            rotations[bone] = align_axes(positions[bone + 1] - positions[bone], left)
        for arm in self._arms:
            arm.update_rotations(rotations, positions, shoulders)
        for side, leg in zip(SIDES, self._legs, strict=True):
            leg.update_rotations(rotations, positions, hips)
            (_, knee, foot), toes = leg.bones, BONE_INDEX[side + "Toes"]
            # A foot's x axis is normal to it and to the shin. A pointed foot uses the knee's.
            up, shin = (
                normalize(positions[foot] - positions[toes]),
                normalize(positions[knee] - positions[foot]),
            )
            left = glm.cross(up, shin) + rotations[knee] * X * 0.3
            rotations[foot] = rotations[toes] = align_axes(up, left) * _FOOT_TO_REST

        self._sample_count = min(self._sample_count + 1, 600)
        self._offsets = [
            old
            + (glm.conjugate(rotations[parent]) * (start - positions[parent]) - old)
            / self._sample_count
            for old, start, parent in zip(self._offsets, positions, PARENT_INDICES, strict=True)
        ]
        return Bones(positions, rotations, self._offsets)
