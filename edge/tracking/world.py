"""Turns camera-frame poses into world-space ones, with the fusion model.

World space is the headset's: right-handed, in metres, with y up.
"""

import logging
import math
from dataclasses import dataclass

import numpy as np
from pyglm import glm

from edge.common.arrays import Array
from edge.geometry import rotations
from edge.geometry.calibration import Calibration
from edge.geometry.mount import EYE_OFFSET, Mount
from edge.geometry.rotations import Vector
from edge.geometry.skeleton import FOOT_POINTS, NECK, POINT_INDEX, POINTS, SIDES, TOE_HEIGHT
from edge.inputs.headset import HeadsetPose
from edge.tracking.bone_lengths import BoneLengthFilter
from edge.tracking.bones import BoneRotationSolver, Bones
from edge.tracking.foot_lock import FootLock
from edge.tracking.fusion import FIRST_INTERVAL, FusionModel, FusionState
from edge.tracking.mount_check import MountCheck
from edge.tracking.pose import Pose

logger = logging.getLogger(__name__)

_RESET_SECONDS = 0.3  # after a longer gap, history is discarded
_MIN_INTERVAL = 0.001
_JUMP_METRES, _JUMP_SPEED = 0.1, 4.5  # no head moves this far this fast, but its origin can
_FLOOR_SECONDS = 1.0
_MAX_ANKLE_HEIGHT = 0.35  # metres from the stated floor, for a standing body
_EYE_OFFSET = Vector(*EYE_OFFSET)
_HEAD = POINT_INDEX["Head"]


@dataclass(frozen=True, eq=False)
class WorldPose:
    points: Array  # (17, 3): the joints, then Neck
    bones: Bones
    eyes: Vector  # the headset's position
    estimated: bool  # up and the floor are estimated from the body, with no headset pose
    foot_contacts: tuple[bool, bool] = (False, False)  # whether each foot is planted, left first
    floor: float = 0.0  # its y
    is_mount_suspect: bool = False

    @property
    def joints(self) -> Array:
        """(16, 3), with rows that follow `edge.JOINTS`."""
        return self.points[:NECK]

    @property
    def neck(self) -> Array:
        return self.points[NECK]

    @property
    def bone_rotations(self) -> Array:
        """(18, 4) quaternions (x, y, z, w) from each of `edge.BONE_NAMES` to world space."""
        return np.array([(q.x, q.y, q.z, q.w) for q in self.bones.rotations])


def get_head_frame_points(pose: Pose, mount: Mount) -> Array:
    """Return the (17, 3) points from the eyes, with x to the wearer's left, y up and z forward."""
    points = pose.points @ mount.rotation.T
    # With no Neck output there is no camera position, but Head moves rigidly with the camera.
    return points + (-points[_HEAD] if pose.neck is None else mount.position) - EYE_OFFSET


def get_point_confidence(pose: Pose) -> Array:
    """Return 17 values, or zeros if the network gives none. Neck has that of the chest."""
    if pose.confidence is None:
        return np.zeros(len(POINTS))
    return np.append(pose.confidence, pose.confidence[POINT_INDEX["Spine2"]]).clip(min=1e-3)


class WorldSolver:
    def __init__(
        self, model: FusionModel, calibration: Calibration, uses_headset: bool = False
    ) -> None:
        """A `calibration` whose floor is None makes the floor's height unknown."""
        self.uses_headset = uses_headset
        self._mount = calibration.mount or Mount()
        self._known_floor = calibration.floor if uses_headset else None
        self._floor = self._known_floor or 0.0
        self._fusion = FusionState(model)
        camera = self._mount.position - EYE_OFFSET, self._mount.rotation[:, 2]
        self._fusion.observation["camera"][:] = camera
        self._fusion.observation["has_headset"][:] = uses_headset
        self._length_filter, self._bone_solver = BoneLengthFilter(), BoneRotationSolver()
        self._mount_check = MountCheck()
        self._time, self._eyes = -math.inf, Vector()
        self._is_stale = False

    def update(self, pose: Pose, time: float, headset: HeadsetPose | None) -> WorldPose | None:
        """Return None with nobody in view, or if a headset pose is expected but missing."""
        if pose.joints is None:
            return None
        if self.uses_headset and self._is_stale != (headset is None):
            self._is_stale = headset is None
            logger.info("Headset found." if headset else "No headset pose, so nothing is sent.")
        if self._is_stale:
            return None
        interval, self._time = time - self._time, time
        is_first = not 0 <= interval < _RESET_SECONDS
        interval = 1 / 30 if is_first else max(interval, _MIN_INTERVAL)
        observation = self._fusion.observation
        observation["points"][:] = get_head_frame_points(pose, self._mount)
        observation["confidence"][:] = get_point_confidence(pose)
        if headset:
            is_first = is_first or self._detect_jump(headset.position, interval)
            if abs(height := self._mount_check.ankle_height) > _MAX_ANKLE_HEIGHT:
                is_first |= self._discard_floor(f"The feet stand {height:.2f} m above the floor")
            self._observe_headset(headset)
            self._mount_check.update(
                observation["points"], observation["eyes"], observation["head_axes"], time
            )
        estimate = self._fusion.step(FIRST_INTERVAL if is_first else interval)

        left, right = ((1 + math.tanh(logit / 2)) / 2 for logit in estimate.contacts.tolist())
        anchors = observation["has_wrists"].tolist(), (min(2 * left, 1), min(2 * right, 1))
        points = rotations.to_vectors(np.add(estimate.points, (0, self._known_floor or 0.0, 0)))
        if is_first:
            self._foot_locks = [FootLock(side) for side in SIDES]
        # With no headset the hips do not travel, so the feet of someone who walks must slide.
        for lock, contact in zip(self._foot_locks, (left, right), strict=True) if headset else ():
            lock.update(points, contact, interval)
        points = self._length_filter.update(points, interval, anchors)
        if headset and self._known_floor is None:
            self._estimate_floor(
                points, 1 if is_first else max(left, right) * interval / _FLOOR_SECONDS
            )
        head = headset.rotation if headset else rotations.from_matrix(estimate.head_axes.T)
        return WorldPose(
            rotations.to_array(points),
            self._bone_solver.update(points, head),
            headset.position if headset else points[_HEAD] + head * _EYE_OFFSET,
            not headset,
            (left > 0.5, right > 0.5),
            self._floor,
            self._mount_check.is_suspect,
        )

    def _observe_headset(self, headset: HeadsetPose) -> None:
        observation, floor = self._fusion.observation, Vector(0, self._known_floor or 0, 0)
        self._eyes = headset.position
        observation["eyes"][:] = headset.position - floor
        observation["head_axes"][:] = glm.mat3_cast(headset.rotation).to_list()
        observation["has_floor"][0] = self._known_floor is not None
        for side, wrist in enumerate(headset.wrists):
            observation["has_wrists"][side] = wrist is not None
            if wrist is not None:
                observation["wrists"][side] = wrist - floor

    def _detect_jump(self, eyes: Vector, interval: float) -> bool:
        """Return whether the headset's origin has moved, as it does when the user recentres it."""
        step, limit = eyes - self._eyes, max(_JUMP_METRES, _JUMP_SPEED * interval)
        if abs(step.y) > limit:
            self._discard_floor(f"The headset's height jumped by {step.y:.2f} m")
        return abs(step.y) > limit or glm.length(step) > 3 * limit

    def _discard_floor(self, cause: str) -> bool:
        """Return whether it was known until now."""
        if was_known := self._known_floor is not None:
            logger.warning(f"{cause}, so the floor is now estimated.")
        self._known_floor = None
        return was_known

    def _estimate_floor(self, points: list[Vector], fraction: float) -> None:
        lowest_toe = min(points[toe].y for _, toe in FOOT_POINTS)
        self._floor += (lowest_toe - TOE_HEIGHT - self._floor) * fraction
