"""Scores world poses on rendered sequences, with each input of fusion removed in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edge.common.arrays import Array
from edge.common.progress import report_progress
from edge.data.sequences import Sequence
from edge.geometry.calibration import Calibration
from edge.geometry.rotations import to_matrix
from edge.geometry.skeleton import BELOW_HIPS, NECK, POINT_INDEX, SIDES, WRISTS
from edge.tracking.fusion import FusionModel
from edge.tracking.pose import Pose
from edge.tracking.world import WorldSolver, get_head_frame_points

Row = dict[str, str | float | None]
_ELBOWS, _HIPS, _ANKLES = (
    [POINT_INDEX[side + part] for side in SIDES] for part in ("ForeArm", "UpLeg", "Foot")
)
_LAG_SPEEDS = 0.7, 1.4  # metres a second


@dataclass(frozen=True)
class Condition:
    has_headset: bool = True
    has_wrists: bool = False
    has_history: bool = True
    has_confidence: bool = True
    floor: float | None = 0.0
    is_mount_wrong: bool = False
    dropped_fraction: float = 0.0


CONDITIONS = {
    "Fusion": Condition(),
    "With controllers": Condition(has_wrists=True),
    "No history": Condition(has_history=False),
    "No confidence": Condition(has_confidence=False),
    "Mount off by 2 cm and 3°": Condition(is_mount_wrong=True),
    "Floor unknown": Condition(floor=None),
    "Floor off by 30 cm": Condition(floor=0.3),
    "A third of frames dropped": Condition(dropped_fraction=1 / 3),
    "No headset": Condition(has_headset=False),
}


@dataclass(frozen=True, eq=False)
class Track:
    rows: list[int]  # of the sequence's truth
    points: Array


def score_sequences(sequences: list[Sequence], model: FusionModel) -> list[Row]:
    rows = [{"Inputs": "Image network alone"} | score_tracks(sequences, _transform_to_world)]
    for name, condition in report_progress(CONDITIONS.items(), "Scoring"):
        rng = np.random.default_rng(0)
        scores = score_tracks(
            sequences,
            lambda sequence: _solve_sequence(sequence, model, condition, rng),  # noqa: B023
            condition.has_headset,
        )
        rows.append({"Inputs": name} | scores)
    return rows


def score_tracks(
    sequences: list[Sequence], solve: Callable[[Sequence], Track], has_headset: bool = True
) -> Row:
    """Return errors in millimetres with no alignment, over the frames in which a body is found."""
    errors, velocities, sliding = [], [], []
    for sequence in sequences:
        if len((track := solve(sequence)).rows) < 2:
            continue
        truth = sequence.points if has_headset else _centre_on_hips(sequence.points)
        errors.append((track.points - truth[track.rows])[:, :NECK])
        velocities.append(np.gradient(truth, sequence.times, axis=0)[track.rows, :NECK])
        steps = np.linalg.norm(np.diff(track.points[:, _ANKLES], axis=0)[..., ::2], axis=-1)
        is_planted = sequence.contacts[track.rows[1:]] & sequence.contacts[track.rows[:-1]]
        sliding.append((steps / np.diff(sequence.times[track.rows])[:, None])[is_planted])
    if not errors:
        return {}
    error, velocity, speeds = map(np.concatenate, (errors, velocities, sliding))
    distances = 1000 * np.linalg.norm(error, axis=-1)
    has_speeds = has_headset and len(speeds) > 0
    return {
        "All": distances.mean(),
        "Legs": distances[:, BELOW_HIPS].mean(),
        "Wrists": distances[:, WRISTS].mean(),
        "Elbows": distances[:, _ELBOWS].mean(),
        "Sliding, cm/s": 100 * speeds.mean() if has_speeds else None,
        "Median": 100 * float(np.median(speeds)) if has_speeds else None,
        "Lag, ms": _compute_lag(error, velocity),
    }


def _compute_lag(errors: Array, velocities: Array) -> float | None:
    """Return the delay that best explains the error of joints that move at about 1 m/s."""
    speeds = np.linalg.norm(velocities, axis=-1)
    is_moving = (speeds > _LAG_SPEEDS[0]) & (speeds < _LAG_SPEEDS[1])
    if not is_moving.any():
        return None
    return float(-1000 * (errors * velocities)[is_moving].sum() / (speeds[is_moving] ** 2).sum())


def _centre_on_hips(points: Array) -> Array:
    """Return the points as they are reported with no headset: hips at the origin, facing -z."""
    left, right = points[:, _HIPS].swapaxes(0, 1) * [1, 0, 1]
    x = (right - left) / np.linalg.norm(right - left, axis=1, keepdims=True)
    axes = np.stack([x, np.broadcast_to([0, 1, 0], x.shape), np.cross(x, [0, 1, 0])], axis=2)
    return np.asarray((points - (left + right)[:, None] / 2) @ axes)


def _list_tracked(sequence: Sequence) -> list[tuple[int, Pose]]:
    pairs = zip(sequence.frame_rows.tolist(), sequence.poses, strict=True)
    return [(row, pose) for row, pose in pairs if pose.joints is not None]


def _transform_to_world(sequence: Sequence) -> Track:
    rows, points = [], []
    for row, pose in _list_tracked(sequence):
        head, in_head = sequence.headset_poses[row], get_head_frame_points(pose, sequence.mount)
        rows.append(row)
        points.append(in_head @ to_matrix(head.rotation).T + tuple(head.position))
    return Track(rows, np.array(points))


def _solve_sequence(
    sequence: Sequence, model: FusionModel, condition: Condition, rng: np.random.Generator
) -> Track:
    mount = sequence.mount
    if condition.is_mount_wrong:
        directions = rng.normal(size=(2, 3))
        errors = directions / np.linalg.norm(directions, axis=1, keepdims=True) * [[0.02], [3]]
        pairs = zip(vars(replace(mount)).items(), errors.ravel(), strict=True)
        mount = replace(mount, **{name: value + error for (name, value), error in pairs})
    solver = WorldSolver(
        model, Calibration(mount=mount, floor=condition.floor), condition.has_headset
    )
    rows, points = [], []
    for row, pose in _list_tracked(sequence):
        if rng.random() < condition.dropped_fraction:
            continue
        headset = sequence.headset_poses[row]
        world = solver.update(
            pose if condition.has_confidence else replace(pose, confidence=None),
            sequence.times[row] if condition.has_history else row,  # a long gap discards history
            (headset if condition.has_wrists else headset._replace(wrists=(None, None)))
            if condition.has_headset
            else None,
        )
        assert world
        rows.append(row)
        points.append(world.points)
    return Track(rows, np.array(points))
