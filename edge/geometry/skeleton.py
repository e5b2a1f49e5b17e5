"""The paper's 16 joints under their xR-EgoPose names, and Neck, which they are measured from.

`Arm` is the shoulder, `ForeArm` the elbow, `Hand` the wrist, `UpLeg` the hip, `Leg` the knee and
`Foot` the ankle. An array of *points* has 17 rows: the joints, then Neck.
"""

from itertools import pairwise

import numpy as np

from edge.common.arrays import Array

JOINTS = (
    "Spine2", "Head",
    "LeftArm", "LeftForeArm", "LeftHand",
    "RightArm", "RightForeArm", "RightHand",
    "LeftUpLeg", "LeftLeg", "LeftFoot", "LeftToeBase",
    "RightUpLeg", "RightLeg", "RightFoot", "RightToeBase",
)  # fmt: skip
POINTS = (*JOINTS, "Neck")
POINT_INDEX = {name: index for index, name in enumerate(POINTS)}
NECK = POINT_INDEX["Neck"]
SIDES = ("Left", "Right")

_CHAINS = (
    ("Neck", "Head"),
    ("Neck", "Spine2"),
    ("Neck", "LeftArm", "LeftForeArm", "LeftHand"),
    ("Neck", "RightArm", "RightForeArm", "RightHand"),
    ("Spine2", "LeftUpLeg", "LeftLeg", "LeftFoot", "LeftToeBase"),
    ("Spine2", "RightUpLeg", "RightLeg", "RightFoot", "RightToeBase"),
)
# (parent, child) indices, ordered so that every parent precedes its children.
BONES = tuple(
    (POINT_INDEX[parent], POINT_INDEX[child])
    for chain in _CHAINS
    for parent, child in pairwise(chain)
)

UPPER_BODY = list(range(POINT_INDEX["LeftUpLeg"]))
LOWER_BODY = list(range(POINT_INDEX["LeftUpLeg"], NECK))
BELOW_HIPS = [joint for joint in LOWER_BODY if not JOINTS[joint].endswith("UpLeg")]
FOOT_POINTS = [[POINT_INDEX[side + "Foot"], POINT_INDEX[side + "ToeBase"]] for side in SIDES]
WRISTS = [POINT_INDEX[side + "Hand"] for side in SIDES]
HEATMAP_JOINTS = [POINT_INDEX[name] for name in JOINTS if name != "Head"]

TOE_HEIGHT = 0.03  # metres above the floor that a foot stands on
PRESENCE_THRESHOLD = 0.5  # a frame counts as tracked from this presence score
# The expected error of a joint with confidence c is this many metres times (1 - c) / c.
HALF_CONFIDENCE_ERROR = 0.1


def get_mirrored_name(name: str) -> str:
    if name.startswith("Left"):
        return name.replace("Left", "Right")
    return name.replace("Right", "Left")


MIRRORED_INDICES = [POINT_INDEX[get_mirrored_name(name)] for name in POINTS]


def subtract_neck(points: Array) -> Array:
    """Convert (..., 17, 3) points to (..., 16, 3) joints relative to Neck."""
    return points[..., :NECK, :] - points[..., NECK:, :]


def compute_joint_errors(points: Array, truth: Array) -> Array:
    """Return (..., 16) distances relative to Neck, with no alignment. Their mean is MPJPE."""
    return np.asarray(np.linalg.norm(subtract_neck(points) - subtract_neck(truth), axis=-1))
