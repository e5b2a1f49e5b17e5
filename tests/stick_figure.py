"""A body whose every point is known, to stand in for the image network or for the whole tracker."""

import numpy as np

from edge.geometry.mount import EYE_OFFSET
from edge.geometry.rotations import Vector, from_matrix, to_vectors
from edge.geometry.skeleton import POINT_INDEX, POINTS
from edge.imaging.frame import Frame
from edge.inputs.headset import HeadsetPose
from edge.renderer import rig
from edge.renderer.scripted import create_scripted_clip
from edge.tracking.bones import BoneRotationSolver
from edge.tracking.pose import UNTRACKED_POSE
from edge.tracking.result import Result
from edge.tracking.world import WorldPose

RATE = 60
AHEAD = rig.compose_rotation("y", 180)
LEFT_FOOT, RIGHT_FOOT = POINT_INDEX["LeftFoot"], POINT_INDEX["RightFoot"]
OFFSETS = {
    "Spine": (0, 0.1, 0), "Spine1": (0, 0.1, 0), "Spine2": (0, 0.12, 0), "Neck": (0, 0.16, 0),
    "Head": (0, 0.07, 0), "Shoulder": (0.04, 0.1, 0), "Arm": (0.13, 0, 0), "ForeArm": (0.28, 0, 0),
    "Hand": (0.26, 0, 0), "UpLeg": (0.09, -0.05, 0), "Leg": (0, -0.42, 0), "Foot": (0, -0.42, 0),
    "ToeBase": (0, -0.05, 0.154),
}  # fmt: skip


def create_stick_figure(posture, heading=AHEAD):
    """Return world points, and the head's rotation."""
    axes, joints = heading @ rig.to_world(posture), {"Hips": np.array([0.3, 0.953, -0.2])}
    for name, parent in rig.PARENT.items():
        offset = np.array(OFFSETS[name.removeprefix("Left").removeprefix("Right")])
        offset[0] *= -1 if name.startswith("Right") else 1
        joints[name] = joints[parent] + axes[rig.BONE[parent]] @ offset
    return np.array([joints[name] for name in POINTS]), axes[rig.BONE["Head"]]


def create_postures(name):
    return create_scripted_clip(name, 3, RATE).postures


def get_world_points(results):
    return np.array([result.world.points for result in results])


def get_headset_pose(points, head):
    return HeadsetPose(Vector(*points[POINT_INDEX["Head"]] + head @ EYE_OFFSET), from_matrix(head))


def create_exact_results(postures, heading=AHEAD):
    """Return results whose world poses are the truth, and their points."""
    solver, results = BoneRotationSolver(), []
    for index, posture in enumerate(postures):
        points, head = create_stick_figure(posture, heading)
        headset = get_headset_pose(points, head)
        bones = solver.update(to_vectors(points), headset.rotation)
        world = WorldPose(points, bones, headset.position, False, (True, True))
        results.append(
            Result(Frame(None, index=index, time=index / RATE), UNTRACKED_POSE, world, headset)
        )
    return results, get_world_points(results)
