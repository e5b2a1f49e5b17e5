"""The public tracker, which joins sources, the pose estimator and world space."""

import math
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from numbers import Real
from os import PathLike
from pathlib import Path

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.engine.directory import EngineDirectory
from edge.engine.loader import load_engine
from edge.engine.target import TargetName
from edge.geometry.calibration import Calibration, read_calibration
from edge.geometry.lens import Lens
from edge.imaging.frame import Frame, PixelFormat
from edge.inputs.factory import open_headset, open_source
from edge.inputs.headset import HeadsetPose, HeadsetPoseSource
from edge.inputs.source import FrameSource
from edge.tracking.camera_setup import CameraSetup, Rectangle, parse_calibration
from edge.tracking.estimator import PoseEstimator
from edge.tracking.fusion import FusionModel
from edge.tracking.pose import Pose
from edge.tracking.result import Result
from edge.tracking.stream import stream_poses
from edge.tracking.world import WorldSolver


class Tracker:
    """Estimates poses from the images of one camera.

    Args:
        engine: An engine directory. By default the last build in the working directory, or
            else the one in the package.
        lens: A lens file. Without one, a typical fisheye is fitted to the image circle.
        rotate: Degrees clockwise that bring the face to the top, or "auto" to detect them.
        fov: Degrees across the image circle, when there is no `lens`.
        target: "auto" uses TensorRT where it works, and otherwise the CPU.
        mount: The camera's metres in front of and below the eyes, and its tilt in degrees.
        mirror: Whether the camera delivers a mirror image.
        crop: The part of the image to use: "left", "right", "top", "bottom", "none", or
            (x, y, width, height). By default, the first half of a stereo image.
        calibration: A file from edge.calibrate. The other arguments take precedence over it.
        fusion: A fusion model from edge.train. By default the one in the package.
    """

    def __init__(
        self,
        engine: str | PathLike[str] | None = None,
        lens: str | PathLike[str] | Lens | None = None,
        rotate: str | float = "auto",
        fov: float | None = None,
        target: TargetName = "auto",
        mount: tuple[float, float, float] | None = None,
        mirror: bool = False,
        crop: str | Rectangle | None = None,
        calibration: str | PathLike[str] | None = None,
        fusion: str | PathLike[str] | None = None,
    ) -> None:
        for name, path in (("engine", engine), ("calibration", calibration), ("fusion", fusion)):
            if not isinstance(path, str | PathLike | None):
                raise UserError(f"`{name}` is {path!r}; expected a path.")
        self._stated = parse_calibration(lens, rotate, fov, mirror, crop, mount)
        if calibration:
            self._stated = self._stated.with_defaults(read_calibration(Path(calibration)))
        self._fusion_model = FusionModel(Path(fusion)) if fusion else None
        self.engine_directory = EngineDirectory.open(Path(engine) if engine else None)
        _check_engine(self.engine_directory, CameraSetup.from_calibration(self._stated))
        self.engine = load_engine(self.engine_directory, target)
        self._lock = threading.Lock()
        self.forget()

    @property
    def fusion_model(self) -> FusionModel:
        """It is compiled on first use, which `track` never makes."""
        self._fusion_model = self._fusion_model or FusionModel()
        return self._fusion_model

    def get_calibration(self, has_floor: bool = True) -> Calibration:
        """Return the calibration in use, for a headset whose y = 0 is or is not on the floor."""
        return self._calibration.with_defaults(Calibration(floor=0.0 if has_floor else None))

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self.engine.close()

    def forget(self) -> None:
        """Treat the next image as the first from another camera."""
        with self._lock:
            self._restart(self._stated)

    def start_source(self, source: FrameSource) -> Calibration:
        """Restart for `source`, and return the calibration, to which a recording's own adds."""
        with self._lock:
            self._restart(self._stated.with_defaults(source.calibration))
            return self._calibration

    def _restart(self, calibration: Calibration) -> None:
        self._calibration, self.camera_setup = (
            calibration,
            CameraSetup.from_calibration(calibration),
        )
        manifest = self.engine_directory.manifest
        self.estimator = PoseEstimator(
            self.engine, self.camera_setup, manifest.view, manifest.has_neck
        )
        self._world_solver: WorldSolver | None = None
        self._frame_index = 0

    def track(self, image: Array, pixel_format: PixelFormat = PixelFormat.BGR) -> Pose:
        """Return the camera-frame pose in one uint8 image, with no fusion."""
        frame = Frame.from_array(image, pixel_format)
        with self._lock:
            return self.estimator.get_pose(self.estimator.submit_frame(frame))

    def process_frame(
        self,
        image: Array,
        time: float,
        headset_pose: HeadsetPose | None = None,
        pixel_format: PixelFormat = PixelFormat.BGR,
    ) -> Result:
        """Track the next frame of a sequence, captured at `time` seconds.

        Once a `headset_pose` has been given, a frame without one has no world pose.
        """
        if not (isinstance(time, Real) and math.isfinite(time)):
            raise UserError(f"`time` is {time!r}; expected a finite number of seconds.")
        if not (headset_pose is None or isinstance(headset_pose, HeadsetPose)):
            raise UserError("`headset_pose` must come from edge.HeadsetPose.from_unity.")
        with self._lock:
            frame = Frame.from_array(image, pixel_format, self._frame_index, float(time))
            pose = self.estimator.get_pose(self.estimator.submit_frame(frame))
            self._frame_index += 1
            solver = self._world_solver
            if not solver or (headset_pose and not solver.uses_headset):
                solver = WorldSolver(self.fusion_model, self.get_calibration(), bool(headset_pose))
            self._world_solver = solver
            return Result(frame, pose, solver.update(pose, frame.time, headset_pose), headset_pose)

    def stream_results(
        self,
        source: str | int | PathLike[str] | FrameSource,
        headset: str | int | PathLike[str] | HeadsetPoseSource | None = None,
        mode: str = "",
        frame_limit: int | None = None,
        fps: float | None = None,
    ) -> Generator[Result, None, None]:
        """Yield a result for each frame. Whatever is opened here is closed when the loop ends.

        Args:
            source: A camera, a video, a URL, an image, a directory of images, or a recording.
            headset: The source of headset poses: [HOST:]PORT, vrchat[:HOST], vmt[:HOST] or a file.
            mode: The camera's mode, such as "MJPG:1280x720@60" or a part of that.
            frame_limit: Stop after this many frames.
            fps: Makes a directory a sequence at this frame rate, or replaces a video's timing.
        """
        if frame_limit is not None and not (isinstance(frame_limit, int) and frame_limit > 0):
            raise UserError(f"The frame limit is {frame_limit!r}; expected at least 1.")
        with ExitStack() as stack:
            if not (headset is None or isinstance(headset, HeadsetPoseSource)):
                headset = stack.enter_context(closing(self.open_headset(str(headset))))
            if not isinstance(source, FrameSource):
                is_paced = bool(headset and headset.is_live)
                source = open_source(
                    str(source), str(mode), self.camera_setup.lens_size, is_paced, fps
                )
                stack.enter_context(source)
            if headset and not source.is_sequence:
                raise UserError("Images are independent of each other, so `headset` needs `fps`.")
            yield from self._track_source(source, headset or source.headset, frame_limit)

    def open_headset(self, name: str) -> HeadsetPoseSource:
        """With a calibrated floor, the headset's y = 0 may be anywhere."""
        return open_headset(name, has_floor=not self._stated.floor)

    def _track_source(
        self, source: FrameSource, headset: HeadsetPoseSource | None, frame_limit: int | None
    ) -> Iterator[Result]:
        self.start_source(source)
        calibration = self.get_calibration(has_floor=not headset or headset.has_floor)
        solver = WorldSolver(self.fusion_model, calibration, bool(headset))
        poses = stream_poses(source, self.estimator, frame_limit)
        while True:
            with self._lock:
                item = next(poses, None)
            if item is None:
                return
            frame, pose = item
            if not source.is_sequence:
                solver = WorldSolver(self.fusion_model, calibration)
            headset_pose = headset.get_pose(frame, calibration.latency or 0) if headset else None
            yield Result(frame, pose, solver.update(pose, frame.time, headset_pose), headset_pose)


def _check_engine(directory: EngineDirectory, setup: CameraSetup) -> None:
    manifest = directory.manifest
    if not manifest.training_data:
        raise UserError(
            f"{directory.path} has untrained weights, which are only good for timing. "
            "Build an engine from a weights file, or from the headset model."
        )
    if setup.rotation is None and "presence" not in manifest.output_names:
        raise UserError(
            f"{manifest.network} cannot detect the camera's rotation. "
            "Set `rotate` to the degrees clockwise that bring the face to the top, such as 0."
        )
