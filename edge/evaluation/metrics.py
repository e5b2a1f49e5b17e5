"""MPJPE as the paper defines it, and its breakdowns. All results are in millimetres."""

from typing import Any

import numpy as np

from edge.common.arrays import Array
from edge.data.actions import ACTIONS
from edge.geometry import skeleton
from edge.geometry.skeleton import JOINTS, compute_joint_errors


def compute_mpjpe(points: Array, truth: Array) -> float:
    return 1000 * float(compute_joint_errors(points, truth).mean())


def compute_mean_pose_mpjpe(truth: Array) -> float:
    """Return the baseline: the error of always predicting the mean pose."""
    return compute_mpjpe(truth.mean(axis=0), truth)


def group_by_action(values: Array, actions: Array) -> dict[str, Array]:
    """Return the rows of `values` in each action that occurs, then all of them."""
    groups = {action: values[actions == action] for action in ACTIONS}
    return {action: rows for action, rows in groups.items() if len(rows)} | {"All": values}


def compute_scores(points: Array, truth: Array, actions: Array) -> dict[str, Any]:
    errors = 1000 * compute_joint_errors(points, truth)
    parts = {
        "Upper body": skeleton.UPPER_BODY,
        "Lower body": skeleton.LOWER_BODY,
        "Knees, ankles and toes": skeleton.BELOW_HIPS,
    }
    return {
        "frames": len(errors),
        "mpjpe": float(errors.mean()),
        "mean_pose": compute_mean_pose_mpjpe(truth),
        "by_action": {
            name: float(e.mean()) for name, e in group_by_action(errors, actions).items()
        },
        "by_part": {name: float(errors[:, part].mean()) for name, part in parts.items()},
        "by_joint": dict(zip(JOINTS, errors.mean(axis=0).tolist(), strict=True)),
    }


def compute_confidence_curve(
    confidence: Array, points: Array, truth: Array
) -> list[dict[str, float]]:
    """Return the camera-frame error by confidence decile, least confident first."""
    errors = 1000 * np.linalg.norm(points - truth, axis=-1).ravel()
    deciles = np.array_split(np.argsort(confidence.ravel()), 10)
    return [
        {
            "confidence": float(confidence.ravel()[decile].mean()),
            "error": float(errors[decile].mean()),
        }
        for decile in deciles
    ]
