"""Renders a clip as a recording directory, with the true pose of every frame."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.geometry import unity
from edge.geometry.calibration import Calibration, write_calibration
from edge.geometry.lens import Lens
from edge.geometry.mount import EYE_OFFSET
from edge.geometry.rotations import Vector, from_matrix
from edge.geometry.skeleton import FOOT_POINTS, POINT_INDEX, POINTS, SIDES
from edge.inputs import recording_layout as layout
from edge.inputs.headset import WRIST_OFFSETS
from edge.outputs.video import VideoEncoder
from edge.renderer import rig
from edge.renderer.motion import Clip
from edge.renderer.renderer import Renderer, SceneConfig

# The renderer's bodies face +z, and the tracker's world faces -z.
_TO_WORLD = rig.compose_rotation("y", 180)
_MAX_CONTACT_HEIGHT, _MAX_CONTACT_SPEED = 0.15, 0.15  # metres, and metres a second


@dataclass(frozen=True)
class CaptureSettings:
    lens: Lens
    frame_step: int = 1  # the video has one frame for this many of the clip's
    quality: int = 16  # H.264's constant rate factor
    latency: float = 0.0  # seconds by which the video's clock is behind the headset's
    eye_deviation: float = 0.0  # metres; how much the headset's position on a head varies
    grip_deviation: float | None = None  # the same for a controller in a hand, or None with none


def create_square_lens(side: int) -> Lens:
    return Lens.create_ideal((side, side), 185, side / 2, k1=-0.03)


def record_clip(
    directory: Path,
    renderer: Renderer,
    config: SceneConfig,
    clip: Clip,
    settings: CaptureSettings,
    rng: Generator,
) -> Array:
    """Return the true (frames, 17, 3) world points, which are also written to the directory."""
    directory.mkdir(parents=True, exist_ok=True)
    calibration = Calibration(settings.lens, rotation=0, mount=config.mount, floor=0.0)
    write_calibration(directory / layout.CALIBRATION_FILE, calibration)
    # The camera is fixed to the headset, so both shift together on the head.
    shift = rng.normal(0, settings.eye_deviation, 3)
    left, up, forward = (config.mount.position + shift).tolist()
    config = replace(config, mount=replace(config.mount, left=left, up=up, forward=forward))

    skeletons, travel = config.pose_clip(clip)
    step, path = settings.frame_step, directory / layout.RENDERED_VIDEO_FILE
    frames = renderer.render_sequence(config, skeletons[::step], travel[::step], settings.lens, rng)
    with closing(
        VideoEncoder(path, settings.lens.size, clip.frame_rate / step, settings.quality, "veryfast")
    ) as video:
        for time, frame in zip(clip.times[::step], frames, strict=True):
            video.write_frame(frame.image, time)

    points = np.array([[skeleton.joints[name] for name in POINTS] for skeleton in skeletons])
    points = (points + travel[:, None]) @ _TO_WORLD.T
    axes = _TO_WORLD @ np.array([skeleton.axes for skeleton in skeletons])
    _write_headset_file(directory, points, axes, clip.times, EYE_OFFSET + shift, settings, rng)
    contacts = _detect_contacts(points, clip.frame_rate)
    np.savez(directory / layout.TRUTH_FILE, time=clip.times, points=points, contacts=contacts)
    return points


def _write_headset_file(
    directory: Path,
    points: Array,
    axes: Array,
    times: Array,
    eye_offset: Array,
    settings: CaptureSettings,
    rng: Generator,
) -> None:
    def format_pose(frame: int, bone: str, rotation: Array, offset: Array) -> dict[str, object]:
        matrix = axes[frame, rig.BONE[bone]] @ rotation
        position = unity.convert_position(
            Vector(*points[frame, POINT_INDEX[bone]] + matrix @ offset)
        )
        values = unity.flatten_pose(position, unity.convert_rotation(from_matrix(matrix)))
        rounded = np.round(values, 5).tolist()
        return {"position": rounded[:3], "rotation": rounded[3:]}

    controllers = {}
    if settings.grip_deviation is not None:
        for side, wrist, degrees in zip(SIDES, WRIST_OFFSETS, (90, -90), strict=True):
            offset = rng.normal(-np.array(wrist), settings.grip_deviation)
            grip = side + "Hand", rig.compose_rotation("y", degrees), offset
            controllers[f"{side.lower()}_controller"] = grip
    with (directory / layout.HEADSET_FILE).open("w") as file:
        for frame, time in enumerate(times - settings.latency):
            record = {"time": round(time, 5)} | format_pose(frame, "Head", np.eye(3), eye_offset)
            record |= {key: format_pose(frame, *grip) for key, grip in controllers.items()}
            file.write(json.dumps(record) + "\n")


def _detect_contacts(points: Array, frame_rate: float) -> Array:
    """Return (frames, 2): whether each foot's ankle and toe are both at rest near the floor."""
    feet = points[:, FOOT_POINTS]
    speeds = np.linalg.norm(np.gradient(feet, axis=0), axis=-1) * frame_rate
    is_low = feet[..., 1].min(axis=-1) < _MAX_CONTACT_HEIGHT
    return np.asarray(is_low & (speeds.max(axis=-1) < _MAX_CONTACT_SPEED))
