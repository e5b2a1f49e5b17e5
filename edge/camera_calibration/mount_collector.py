"""Collects frames of a wearer who stands and looks around, and turns them into a calibration."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from edge.camera_calibration import mount_solver
from edge.camera_calibration.mount_solver import CameraMotion, Footage, HeadsetTrack
from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.calibration import Calibration
from edge.geometry.mount import EYE_OFFSET, Mount
from edge.geometry.remap import RemapTable, get_roll_matrix
from edge.geometry.skeleton import POINT_INDEX, TOE_HEIGHT
from edge.imaging.frame import Frame
from edge.imaging.preprocess import to_bgr
from edge.inputs.headset import HeadsetPose
from edge.tracking.pose import Pose

MIN_SECONDS = 4
_MAX_IMAGE_SIDE = 720
_MAX_DISTANCE = 0.35  # metres from the eyes
_MAX_FLOOR_DISAGREEMENT = 0.35  # metres; the network's own error in a foot's depth is less
_TOES = [POINT_INDEX["LeftToeBase"], POINT_INDEX["RightToeBase"]]
_FLIP_X = np.diag([-1, 1])


@dataclass(frozen=True)
class MountSolution:
    calibration: Calibration
    eye_height: float
    residual: float  # degrees
    match_count: int


class MountCollector:
    def __init__(self, calibration: Calibration) -> None:
        """`calibration` is what the tracker that supplies the poses is using."""
        self._calibration = calibration
        self._table: RemapTable | None = None
        self._camera_size = 0, 0  # of the region that is used, before any downscaling
        self._images: list[Array] = []
        self._times: list[float] = []
        self._toes: dict[float, Array] = {}  # in the image's own camera frame

    @property
    def seconds(self) -> float:
        return self._times[-1] - self._times[0] if self._times else 0.0

    def add_frame(self, frame: Frame, pose: Pose, table: RemapTable, time: float) -> None:
        """`time` is on the headset's clock. Frames before the first body are ignored."""
        if frame.image is None or (pose.joints is None and not self._table):
            return
        self._table = self._table or table
        (x, y), (width, height) = self._table.origin, self._table.lens.size
        self._camera_size = width * frame.downscale_factor, height * frame.downscale_factor
        bgr = to_bgr(frame.image, frame.pixel_format)[y : y + height, x : x + width]
        size = np.multiply((width, height), min(_MAX_IMAGE_SIDE / max(width, height), 1)).astype(
            int
        )
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        self._images.append(cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA))
        self._times.append(time)
        if pose.joints is not None:
            self._toes[time] = pose.joints[_TOES] @ get_roll_matrix(table.rotation)

    def solve(self, poses: list[HeadsetPose], has_floor: bool) -> MountSolution:
        if not self._table or self.seconds < MIN_SECONDS:
            raise UserError(
                f"The wearer was seen for {self.seconds:.1f} s with headset poses; expected "
                f"{MIN_SECONDS} s or more. Check the view in the preview of edge.run."
            )
        start, end = self._times[0] - 1, self._times[-1] + 1
        track = HeadsetTrack([pose for pose in poses if start < pose.time < end])
        is_mirrored = self._calibration.mirror
        rotation, latency = mount_solver.estimate_rotation(self._get_footage(is_mirrored), track)
        if rotation[1, 2] > 0:  # a mirror image turns as if its camera pointed up
            is_mirrored, rotation = not is_mirrored, rotation * [1, -1, -1]
        floor = self._estimate_floor(track, rotation, latency, is_mirrored)
        # The headset's own floor is far more exact than the network's, unless it is plainly wrong.
        is_floor_zero = has_floor and abs(floor) < _MAX_FLOOR_DISAGREEMENT
        motion = mount_solver.refine_motion(
            self._get_footage(is_mirrored),
            track,
            rotation,
            latency,
            floor=(0, 1e-4) if is_floor_zero else (floor, 0.08),
            is_lens_known=self._calibration.lens is not None,
        )
        _check_motion(motion)
        eye_height = float(np.percentile(track.get_positions(np.array(self._times))[:, 1], 75))
        calibration = self._convert_motion(motion, is_mirrored)
        return MountSolution(
            calibration, eye_height - motion.floor, motion.residual, motion.match_count
        )

    def _get_footage(self, is_mirrored: bool) -> Footage:
        assert self._table
        images, lens = self._images, self._table.lens.resize(self._images[0].shape[::-1])
        if is_mirrored:
            images, lens = [cv2.flip(image, 1) for image in images], lens.reorient(_FLIP_X)
        return Footage(lens, images, np.array(self._times))

    def _estimate_floor(
        self, track: HeadsetTrack, rotation: Array, latency: float, is_mirrored: bool
    ) -> float:
        times, toes = np.array([*self._toes]) - latency, np.array([*self._toes.values()])
        toes[..., 0] *= 1 if is_mirrored == self._calibration.mirror else -1
        in_head = toes.mean(axis=1) @ rotation.T + Mount().position - EYE_OFFSET
        world = track.get_rotations(times).apply(in_head) + track.get_positions(times)
        return float(np.median(world[:, 1])) - TOE_HEIGHT

    def _convert_motion(self, motion: CameraMotion, is_mirrored: bool) -> Calibration:
        lean, pitch, roll = Rotation.from_matrix(motion.rotation).as_euler("ZXZ", degrees=True)
        left, up, forward = (motion.position + EYE_OFFSET).round(4).tolist()
        angles = np.round([pitch - 90, lean, roll - round(roll)], 2).tolist()
        lens = motion.lens.reorient(_FLIP_X) if is_mirrored else motion.lens
        return replace(
            self._calibration,
            lens=self._calibration.lens or lens.resize(self._camera_size),
            fov=None,
            mirror=is_mirrored,
            rotation=round(roll) % 360,
            mount=Mount(forward, up, left, *angles),
            latency=round(motion.latency, 4),
            floor=round(motion.floor, 3) + 0.0,
        )


def _check_motion(motion: CameraMotion) -> None:
    distance = np.linalg.norm(motion.position)
    if motion.residual > mount_solver.MAX_RESIDUAL_DEGREES or distance > _MAX_DISTANCE:
        raise UserError(
            f"The result is poor: its residual is {motion.residual:.2f} degrees, with the camera "
            f"{100 * distance:.0f} cm from the eyes; expected under "
            f"{mount_solver.MAX_RESIDUAL_DEGREES} and {100 * _MAX_DISTANCE:.0f}. Calibrate the "
            "lens first, stand still on a floor with some pattern, and turn your head more slowly."
        )
