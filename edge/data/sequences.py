"""Rendered sequences, with what an engine estimates for each of their frames."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import atomic_write, compute_key, get_cache_directory
from edge.common.progress import report_progress
from edge.geometry.calibration import read_calibration
from edge.geometry.mount import Mount
from edge.geometry.skeleton import POINTS
from edge.inputs import recording_layout as layout
from edge.inputs.headset import HeadsetPose, read_pose_file
from edge.tracking.pose import UNTRACKED_POSE, Pose
from edge.tracking.tracker import Tracker

_CACHE_VERSION = 1  # increase it whenever decoding or remapping gives other pixels


@dataclass(frozen=True, eq=False)
class Sequence:
    """The video may have fewer frames than the truth, whose row for each is in `frame_rows`."""

    mount: Mount
    times: Array
    points: Array  # (rows, 17, 3), in the world
    contacts: Array  # (rows, 2)
    headset_poses: list[HeadsetPose]
    frame_rows: Array
    poses: list[Pose]


def find_sequences(root: Path) -> list[Path]:
    return sorted(path.parent for path in root.glob(f"[!.]*/{layout.TRUTH_FILE}"))


def load_sequences(root: Path, tracker: Tracker) -> list[Sequence]:
    if not (directories := find_sequences(root)):
        raise UserError(f"{root} holds no sequences. Render some with edge.render.")
    return [load_sequence(path, tracker) for path in report_progress(directories, "Tracking")]


def load_sequence(directory: Path, tracker: Tracker) -> Sequence:
    with np.load(directory / layout.TRUTH_FILE) as truth:
        times, points, contacts = truth["time"], truth["points"], truth["contacts"]
    frame_times, poses = _load_poses(directory, tracker)
    frame_rows = np.rint(np.interp(frame_times, times, np.arange(len(times)))).astype(int)
    mount = read_calibration(directory / layout.CALIBRATION_FILE).mount or Mount()
    headset_poses = read_pose_file(directory / layout.HEADSET_FILE)
    return Sequence(mount, times, points, contacts, headset_poses, frame_rows, poses)


def _load_poses(directory: Path, tracker: Tracker) -> tuple[Array, list[Pose]]:
    files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in sorted(directory.iterdir())]
    engine = tracker.engine_directory.manifest.hashes, tracker.engine.description
    key = compute_key([_CACHE_VERSION, str(directory.resolve()), files, engine])
    path = get_cache_directory() / "poses" / f"{key}.npz"
    if not path.exists():
        times, rows = [], []
        for result in tracker.stream_results(directory):
            times.append(result.time)
            rows.append(_pack_pose(result.pose))
        with atomic_write(path) as temporary:
            np.savez(temporary, times=times, rows=np.array(rows, np.float32))
    with np.load(path) as cached:
        return cached["times"], [_unpack_pose(row) for row in cached["rows"]]


def _pack_pose(pose: Pose) -> Array:
    """Return each point's position and confidence, with NaN for what is None."""
    row = np.full((len(POINTS), 4), np.nan)
    for value, target in zip(
        (pose.joints, pose.neck, pose.confidence),
        (row[:-1, :3], row[-1, :3], row[:-1, 3]),
        strict=True,
    ):
        target[:] = np.nan if value is None else value
    return row


def _unpack_pose(row: Array) -> Pose:
    parts = row[:-1, :3], row[-1, :3], row[:-1, 3]
    joints, neck, confidence = (None if np.isnan(part.flat[0]) else part for part in parts)
    return UNTRACKED_POSE if joints is None else Pose(True, joints, neck, confidence=confidence)
