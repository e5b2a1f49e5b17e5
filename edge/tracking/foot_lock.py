"""Holds a foot exactly still for as long as the fusion model finds it planted.

The model's estimate of a planted foot still creeps, as a turning head shows it more of the foot.
"""

import math

from pyglm import glm

from edge.geometry.rotations import Vector
from edge.geometry.skeleton import POINT_INDEX

_LOCK_PROBABILITY, _RELEASE_PROBABILITY = 0.8, 0.4
_SETTLING_SECONDS, _RELEASE_SECONDS = 0.4, 0.06
_MAX_OFFSET = 0.09  # metres; beyond it, the foot is dragged after the estimate


class FootLock:
    def __init__(self, side: str) -> None:
        self._knee, self._ankle, self._toe = (
            POINT_INDEX[side + part] for part in ("Leg", "Foot", "ToeBase")
        )
        self._planted_seconds = 0.0
        self._held: tuple[Vector, Vector] | None = None  # the ankle and the toe
        self._offsets = Vector(), Vector()

    def update(self, points: list[Vector], contact: float, interval: float) -> None:
        """Modify `points` in place. `contact` is the probability that the foot is planted."""
        ankle, toe = points[self._ankle], points[self._toe]
        is_planted = contact > (_RELEASE_PROBABILITY if self._held else _LOCK_PROBABILITY)
        self._planted_seconds = (self._planted_seconds + interval) * is_planted
        if self._held and is_planted:
            offsets = _limit_length(self._held[0] - ankle), _limit_length(self._held[1] - toe)
        else:
            decay = math.exp(-interval / _RELEASE_SECONDS)
            offsets = self._offsets[0] * decay, self._offsets[1] * decay
        self._offsets, moved = offsets, (ankle + offsets[0], toe + offsets[1])
        self._held = moved if self._planted_seconds > _SETTLING_SECONDS else None
        points[self._ankle], points[self._toe] = moved
        points[self._knee] = points[self._knee] + offsets[0] / 2


def _limit_length(offset: Vector) -> Vector:
    return offset * min(_MAX_OFFSET / (glm.length(offset) + 1e-9), 1)
