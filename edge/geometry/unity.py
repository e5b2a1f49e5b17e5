"""Our world is right-handed with y up, and faces -z. Unity's is left-handed and faces +z.

Our bones' own axes are x to the wearer's left, y up and z forward; Unity's x is to the right.
Each conversion is its own inverse.
"""

from edge.geometry.rotations import Rotation, Vector


def convert_position(world: Vector) -> Vector:
    return Vector(world.x, world.y, -world.z)


def convert_rotation(world: Rotation) -> Rotation:
    """Rotate by 180 degrees about the bone's y axis, then reflect in z."""
    return Rotation(-world.y, world.z, -world.w, world.x)


def convert_offset(local: Vector) -> Vector:
    return Vector(-local.x, local.y, local.z)


def convert_local_rotation(local: Rotation) -> Rotation:
    return Rotation(local.w, local.x, -local.y, -local.z)


def flatten_pose(position: Vector, rotation: Rotation) -> tuple[float, ...]:
    """Return the wire format: the position, then the quaternion with w last."""
    return *position, rotation.x, rotation.y, rotation.z, rotation.w
