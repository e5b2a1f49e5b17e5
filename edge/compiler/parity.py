"""Measures how far an engine's poses are from PyTorch's."""

from dataclasses import dataclass

import numpy as np

from edge.common.arrays import Array
from edge.common.schema import Schema
from edge.compiler.samples import Samples
from edge.engine.base import NamedArrays
from edge.evaluation.metrics import group_by_action
from edge.geometry.skeleton import POINTS, PRESENCE_THRESHOLD, compute_joint_errors


@dataclass(frozen=True)
class Parity:
    """Millimetres. Drift is a joint's distance from PyTorch FP32's, in the camera frame."""

    backend: str
    frame_count: int
    non_finite_count: int
    drift: dict[str, float]
    frame_drift_p99: float
    tracked_agreement: float | None
    drift_by_joint: dict[str, dict[str, float]]
    drift_by_action: dict[str, dict[str, float]]
    labelled_count: int
    mpjpe_fp32: float | None
    mpjpe: float | None
    mpjpe_rise_95: list[float]  # the paired confidence interval

    def summarize(self) -> str:
        frames = f"{self.frame_count} frames"
        if self.non_finite_count:
            return f"{self.backend}: non-finite values in {self.non_finite_count} of {frames}"
        line = f"{self.backend}: drift {self.drift['mean']:.2f} mm, p99 {self.frame_drift_p99:.1f}"
        if self.mpjpe is not None:
            line += f"; MPJPE {self.mpjpe:.1f} mm against FP32's {self.mpjpe_fp32:.1f}"
        return f"{line} ({frames})"


_RENAMED = {"frames": "frame_count", "non_finite": "non_finite_count", "labelled": "labelled_count"}
PARITY_SCHEMA = Schema(
    Parity,
    "backend frames non_finite drift frame_drift_p99 tracked_agreement drift_by_joint "
    "drift_by_action labelled mpjpe_fp32 mpjpe mpjpe_rise_95",
    _RENAMED,
)
PARITY_SUMMARY_SCHEMA = Schema(Parity, "backend frames drift mpjpe mpjpe_fp32", _RENAMED)


def measure_parity(
    backend: str, outputs: NamedArrays, reference: NamedArrays, samples: Samples
) -> Parity:
    count = len(samples.views)
    is_finite = np.all([np.isfinite(v).reshape(count, -1).all(axis=1) for v in outputs.values()], 0)
    is_tracked, agreement = np.ones(count, bool), None
    if "presence" in reference:
        is_tracked = reference["presence"][:, 0] >= PRESENCE_THRESHOLD
        agreement = float((is_tracked == (outputs["presence"][:, 0] >= PRESENCE_THRESHOLD)).mean())
    # The joints of an untracked frame are never output.
    rows = is_finite & (is_tracked if is_tracked.any() else True)
    drift = 1000 * np.linalg.norm(outputs["points"][rows] - reference["points"][rows], axis=-1)
    drift_by_action = group_by_action(drift, samples.actions[rows])

    is_scored = is_finite & samples.is_labelled
    mpjpe, mpjpe_fp32, interval = None, None, []
    if is_scored.any():
        errors, reference_errors = (
            1000 * compute_joint_errors(points[is_scored], samples.points[is_scored]).mean(axis=1)
            for points in (outputs["points"], reference["points"])
        )
        mpjpe, mpjpe_fp32 = float(errors.mean()), float(reference_errors.mean())
        rise = errors - reference_errors
        margin = 1.96 * float(rise.std()) / max(len(rise) - 1, 1) ** 0.5
        interval = [float(rise.mean()) - margin, float(rise.mean()) + margin]
    return Parity(
        backend,
        count,
        int((~is_finite).sum()),
        _summarize_values(drift),
        float(np.percentile(drift.mean(axis=1), 99)) if len(drift) else 0.0,
        agreement,
        {name: _summarize_values(drift[:, index]) for index, name in enumerate(POINTS)},
        {name: _summarize_values(values) for name, values in drift_by_action.items()},
        int(is_scored.sum()),
        mpjpe_fp32,
        mpjpe,
        interval,
    )


def _summarize_values(values: Array) -> dict[str, float]:
    values = values if values.size else np.zeros(1)
    statistics = values.mean(), np.percentile(values, 95), values.max()
    return dict(zip(("mean", "p95", "max"), map(float, statistics), strict=True))
