"""The rig that motion is expressed in: Mixamo's bone names, at rest in a T with straight legs.

A posture is (22, 3, 3): each bone's rotation relative to its parent.
"""

from functools import reduce
from itertools import pairwise

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.geometry.skeleton import SIDES, get_mirrored_name

_ARM = ("Shoulder", "Arm", "ForeArm", "Hand")
_LEG = ("UpLeg", "Leg", "Foot", "ToeBase")
_CHAINS = (
    ("Hips", "Spine", "Spine1", "Spine2", "Neck", "Head"),
    *(("Spine2", *(side + part for part in _ARM)) for side in SIDES),
    *(("Hips", *(side + part for part in _LEG)) for side in SIDES),
)
PARENT = {chain[link + 1]: chain[link] for chain in _CHAINS for link in range(len(chain) - 1)}
NAMES = ("Hips", *PARENT)
BONE = {name: index for index, name in enumerate(NAMES)}
ARM = {side: [BONE[side + part] for part in _ARM] for side in SIDES}
LEG = {side: [BONE[side + part] for part in _LEG] for side in SIDES}

_FLIP = np.outer([-1, 1, 1], [-1, 1, 1])
_OTHER_SIDE = [BONE[get_mirrored_name(name)] for name in NAMES]


def compose_rotation(axes: str, *degrees: float) -> Array:
    """Return the product of rotations about the named axes, left to right."""
    vectors = np.eye(3)[["xyz".index(axis) for axis in axes]] * np.radians(degrees)[:, None]
    return reduce(np.matmul, [cv2.Rodrigues(vector)[0] for vector in vectors])


def create_rest_posture() -> Array:
    return np.tile(np.eye(3), (len(NAMES), 1, 1))


def mirror_rotations(rotations: Array) -> Array:
    """Return the same rotations for the other side of the body."""
    return np.asarray(rotations * _FLIP)


def mirror_posture(posture: Array) -> Array:
    return mirror_rotations(posture[_OTHER_SIDE])


def to_world(posture: Array) -> Array:
    world = posture.copy()
    for name, parent in PARENT.items():
        world[BONE[name]] = world[BONE[parent]] @ posture[BONE[name]]
    return world


def to_local(world: Array) -> Array:
    """The inverse of `to_world`, for (..., 22, 3, 3)."""
    parents = world[..., [BONE[parent] for parent in PARENT.values()], :, :]
    children = parents.swapaxes(-1, -2) @ world[..., 1:, :, :]
    return np.concatenate([world[..., :1, :, :], children], axis=-3)


def compute_rest_alignment(joints: dict[str, Array]) -> Array:
    """Return (22, 3, 3) world rotations that bring another skeleton's rest pose into this rig's."""
    world = create_rest_posture()
    for side, outwards in zip(SIDES, (1, -1), strict=True):
        for parts, direction in ((_ARM[1:], (outwards, 0, 0)), (_LEG[:3], (0, -1, 0))):
            rotation = np.eye(3)
            for part, child in pairwise(parts):
                bone = rotation @ (joints[side + child] - joints[side + part])
                rotation = Rotation.align_vectors(direction, bone)[0].as_matrix() @ rotation
                world[[BONE[side + part], BONE[side + child]]] = rotation
        # A foot at rest is level however the leg leans forward: undo only the sideways splay.
        shin = joints[side + "Foot"] - joints[side + "Leg"]
        world[LEG[side][2:]] = compose_rotation("z", -np.degrees(np.arctan2(shin[0], -shin[1])))
    return world
