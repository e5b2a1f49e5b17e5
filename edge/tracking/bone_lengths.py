"""Holds each limb bone at a fixed length, which is learned from the wearer."""

from collections.abc import Sequence

from pyglm import glm

from edge.geometry.rotations import Vector, normalize
from edge.geometry.skeleton import POINT_INDEX, SIDES

# Each limb's points from the trunk outwards, on the left and on the right
_LIMBS = [
    [[POINT_INDEX[side + part] for part in parts] for side in SIDES]
    for parts in (("Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot", "ToeBase"))
]
_END = 2  # the index in a limb of its wrist or ankle
_MEMORY_SECONDS = 20.0  # so that the lengths adapt to a new wearer


class BoneLengthFilter:
    def __init__(self) -> None:
        self._lengths = [[0.0] * (len(left) - 1) for left, _ in _LIMBS]
        self._seconds = 0.0

    def update(
        self, points: list[Vector], interval: float, anchors: Sequence[Sequence[float]]
    ) -> list[Vector]:
        """`anchors` has a left and a right weight for the arms, and then for the legs.

        At 1 the limb's wrist or ankle stays where it is, and at 0 its shoulder or hip does.
        """
        self._seconds = min(self._seconds + interval, _MEMORY_SECONDS)
        fraction, fixed = interval / self._seconds, list(points)
        for (left, right), lengths, weights in zip(_LIMBS, self._lengths, anchors, strict=True):
            for bone in range(len(lengths)):
                total = glm.distance(points[left[bone]], points[left[bone + 1]])
                total += glm.distance(points[right[bone]], points[right[bone + 1]])
                lengths[bone] += (total / 2 - lengths[bone]) * fraction
            for limb, weight in zip((left, right), weights, strict=True):
                chain = [points[limb[0]]]
                for bone, length in enumerate(lengths):
                    # Aiming at the measured joint keeps one correction from moving the next joint.
                    start = chain[-1] if bone < _END else points[limb[bone]]
                    chain.append(chain[-1] + normalize(points[limb[bone + 1]] - start) * length)
                shift = (points[limb[_END]] - chain[_END]) * weight
                for index, point in zip(limb, chain, strict=True):
                    fixed[index] = point + shift
        return fixed
