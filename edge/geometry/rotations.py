"""Single vectors and rotations, for which GLM is several times as fast as NumPy.

A vector's `to_tuple` leaks its floats in PyGLM 2.8, so vectors are unpacked instead.
"""

import math
from typing import TypeAlias

import numpy as np
from pyglm import glm

from edge.common.arrays import Array

Vector: TypeAlias = glm.dvec3
Rotation: TypeAlias = glm.dquat

X, Y, Z = Vector(1, 0, 0), Vector(0, 1, 0), Vector(0, 0, 1)
# Added before normalizing, so that coincident points never give NaN.
_EPSILON_UP, _EPSILON_LEFT = 1e-9 * Vector(0.1, 1, 0.2), 1e-9 * Vector(1, 0.3, -0.2)


def to_vectors(points: Array) -> list[Vector]:
    return list(map(Vector, points.tolist()))


def to_array(vectors: list[Vector]) -> Array:
    return np.array(glm.array(vectors))


def from_matrix(matrix: Array) -> Rotation:
    return Rotation(glm.dmat3(*matrix.T.ravel().tolist()))


def to_matrix(rotation: Rotation) -> Array:
    return np.array(glm.mat3_cast(rotation).to_list()).T


def normalize(vector: Vector) -> Vector:
    return glm.normalize(vector + _EPSILON_UP)


def from_axis_angle(axis: Vector, degrees: float) -> Rotation:
    return glm.angleAxis(math.radians(degrees), axis)


def get_angle_between(first: Rotation, second: Rotation) -> float:
    """Return the angle in radians."""
    return 2 * math.acos(min(abs(glm.dot(first, second)), 1))


def align_axes(up: Vector, left: Vector) -> Rotation:
    """Return the rotation whose y axis is `up`, and whose x axis is nearest to `left`."""
    y = normalize(up)
    z = glm.normalize(glm.cross(left + _EPSILON_LEFT, y))
    return Rotation(glm.dmat3(glm.cross(y, z), y, z))


def to_euler_yxz(rotation: Rotation) -> tuple[float, float, float]:
    """Return degrees x, y, z with R = Ry·Rx·Rz, which is Unity's order."""
    left, up, forward = glm.mat3_cast(rotation).to_tuple()
    y = math.atan2(forward[0], forward[2])
    x = math.atan2(-forward[1], math.hypot(forward[0], forward[2]))
    # Deriving z from the residual rotation keeps the angles consistent in gimbal lock.
    cos, sin = math.cos(y), math.sin(y)
    z = math.atan2(sin * up[2] - cos * up[0], cos * left[0] - sin * left[2])
    return math.degrees(x), math.degrees(y), math.degrees(z)


def to_euler_zxy(rotation: Rotation) -> tuple[float, float, float]:
    """Return degrees z, x, y with R = Rz·Rx·Ry, which is BVH's order."""
    x, y, z = to_euler_yxz(glm.conjugate(rotation))
    return -z, -x, -y
