"""The camera's pose relative to the head."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.remap import get_roll_matrix

EYE_OFFSET = np.array([0.0, 0.09, 0.09])  # from the Head joint to a headset's tracked origin


@dataclass(frozen=True)
class Mount:
    """Metres from the Head joint, and degrees. The defaults are xR-EgoPose's mount."""

    forward: float = 0.187
    up: float = 0.047
    left: float = 0.0
    tilt: float = 0.0  # from straight down, towards the body
    lean: float = 0.0  # from straight down, towards the wearer's left
    twist: float = 0.0  # about the optical axis

    @classmethod
    def from_eyes(cls, forward: float, down: float, tilt: float) -> "Mount":
        """`forward` and `down` are metres from the eyes, and `tilt` is in degrees."""
        for name, value, limit, unit in (
            ("FORWARD", forward, 0.5, "m"),
            ("DOWN", down, 0.5, "m"),
            ("TILT", tilt, 90, "degrees"),
        ):
            if not abs(value) < limit:
                raise UserError(
                    f"`mount`: {name} is {value:g} {unit}; expected less than {limit:g} {unit}."
                )
        return cls(forward + EYE_OFFSET[2], EYE_OFFSET[1] - down, tilt=tilt)

    @cached_property
    def position(self) -> Array:
        """In the head's frame: x to the wearer's left, y up, z forward."""
        return np.array([self.left, self.up, self.forward])

    @cached_property
    def rotation(self) -> Array:
        """The rotation matrix from the camera frame to the head frame."""
        pitch = math.radians(90 + self.tilt)
        cos, sin = math.cos(pitch), math.sin(pitch)
        down = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        return np.asarray(get_roll_matrix(self.lean) @ down @ get_roll_matrix(self.twist))
