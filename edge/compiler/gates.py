"""The conditions under which a build is accepted."""

from dataclasses import dataclass
from typing import Literal

from edge.common.schema import Schema
from edge.compiler.parity import Parity
from edge.compiler.samples import Samples, Splits
from edge.engine.base import NamedArrays
from edge.engine.target import Target
from edge.evaluation.metrics import compute_mean_pose_mpjpe, compute_mpjpe

TAIL_FACTOR = 4  # the 99th percentile of frames may drift this many times the limit on the mean
MIN_TRACKED_AGREEMENT = 0.98
MAX_MPJPE_RISE = 0.01
MIN_LABELS_FOR_RISE = 2000  # with fewer, a 1% change in MPJPE is within the noise
MIN_LABELS_FOR_BASELINE = 20
MIN_VARIED_SOURCES = 8  # calibration on fewer characters or clips is checked on other scenes too


@dataclass(frozen=True)
class Gate:
    name: str
    subject: str
    limit: str
    status: Literal["passed", "failed", "skipped"]
    reason: str  # the measurement, or why there is none

    @classmethod
    def create(
        cls, name: str, subject: str, limit: str, passed: bool | None, reason: str
    ) -> "Gate":
        """`passed` is None for a gate that is skipped."""
        return cls(
            name,
            subject,
            limit,
            "skipped" if passed is None else "passed" if passed else "failed",
            reason,
        )

    def describe(self) -> str:
        return f"{self.reason} on {self.subject} (limit: {self.limit})"


GATE_SCHEMA = Schema(Gate, "name subject limit status reason")


def check_parity(parity: Parity, max_drift: float) -> list[Gate]:
    gates = []

    def add_gate(name: str, limit: str, passed: bool | None, reason: str) -> None:
        gates.append(Gate.create(name, parity.backend, limit, passed, reason))

    non_finite = parity.non_finite_count
    reason = f"{non_finite} of {parity.frame_count} frames have non-finite values"
    add_gate("Finite outputs", "0 frames", not non_finite, reason)
    mean, tail, tail_limit = parity.drift["mean"], parity.frame_drift_p99, TAIL_FACTOR * max_drift
    add_gate("Mean drift", f"{max_drift:g} mm", mean <= max_drift, _describe_drift(parity))
    reason = f"1% of frames drift over {tail:.1f} mm"
    add_gate("Tail drift", f"{tail_limit:g} mm", tail <= tail_limit, reason)

    passed, reason = None, "the network has no presence output"
    if (agreement := parity.tracked_agreement) is not None:
        passed = agreement >= MIN_TRACKED_AGREEMENT
        reason = f"`tracked` agrees on {agreement:.1%} of frames"
    add_gate("Tracked agreement", f"at least {MIN_TRACKED_AGREEMENT:.0%}", passed, reason)

    passed, reason = (
        None,
        f"{parity.labelled_count} labelled frames; it needs {MIN_LABELS_FOR_RISE}",
    )
    if parity.labelled_count >= MIN_LABELS_FOR_RISE and parity.mpjpe and parity.mpjpe_fp32:
        rise = parity.mpjpe / parity.mpjpe_fp32 - 1
        passed, reason = rise <= MAX_MPJPE_RISE, f"MPJPE changes by {rise:+.1%}"
    add_gate("MPJPE rise", f"{MAX_MPJPE_RISE:.0%}", passed, reason)
    return gates


def check_beats_mean_pose(reference: NamedArrays, samples: Samples) -> Gate:
    """Parity cannot detect a wrong view or unit, which engine and reference share. Labels can."""
    truth = samples.points[samples.is_labelled]
    passed, reason = None, f"{len(truth)} labelled frames; it needs {MIN_LABELS_FOR_BASELINE}"
    if len(truth) >= MIN_LABELS_FOR_BASELINE:
        error = compute_mpjpe(reference["points"][samples.is_labelled], truth)
        baseline = compute_mean_pose_mpjpe(truth)
        passed = error < baseline
        comparison = "better than" if passed else "no better than"
        reason = f"MPJPE is {error:.0f} mm, {comparison} the mean pose's {baseline:.0f} mm"
    return Gate.create("Accuracy", "PyTorch FP32", "below the mean pose's MPJPE", passed, reason)


def get_generalization_skip_reason(precision: str, splits: Splits) -> str | None:
    """Return why drift need not be measured on the bundled frames, or None if it must be."""
    if precision != "int8":
        return f"{precision.upper()} needs no calibration"
    if splits.is_bundled:
        return "parity is measured on those frames already"
    source_count = len({*splits.calibration.sources, *splits.range_selection.sources})
    if source_count >= MIN_VARIED_SOURCES:
        return f"calibration covers {source_count} characters or clips"
    return None


def check_generalization(result: Parity | str, max_drift: float) -> Gate:
    """`result` is the parity on the bundled frames, or why it was not measured."""
    passed, reason = None, result
    if isinstance(result, Parity):
        passed = result.drift["mean"] <= max_drift and not result.non_finite_count
        reason = _describe_drift(result)
    limit = f"{max_drift:g} mm"
    return Gate.create("Drift on other scenes", "the bundled frames", limit, passed, str(reason))


def check_plan_has_run(target: Target) -> Gate:
    passed, reason = True, f"parity is measured on {target.describe()}"
    if not target.gpu:
        reason = "there is no GPU to run it on" if target.tensorrt else "the target is the CPU"
    return Gate.create(
        "Plan has run", "TensorRT", "on a GPU", passed if target.gpu else None, reason
    )


def _describe_drift(parity: Parity) -> str:
    return f"joints drift {parity.drift['mean']:.1f} mm on average"
