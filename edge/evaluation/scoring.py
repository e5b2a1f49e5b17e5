"""Scores anything that turns views into outputs on a packed data set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edge.common.arrays import Array
from edge.common.progress import report_progress
from edge.data.cache import CachedDataset
from edge.engine.base import NamedArrays
from edge.evaluation import metrics
from edge.geometry.skeleton import PRESENCE_THRESHOLD

InferenceFunction = Callable[[Array], NamedArrays]
_CHUNK_SIZE = 64
_MAX_NEGATIVES = 200


def infer_dataset(infer: InferenceFunction, data: CachedDataset) -> NamedArrays:
    starts = range(0, len(data), _CHUNK_SIZE)
    parts = [
        infer(data.get_views(data.records[i : i + _CHUNK_SIZE]))
        for i in report_progress(starts, "Scoring")
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def score_outputs(outputs: NamedArrays, data: CachedDataset) -> dict[str, Any]:
    """Every frame with a body counts, whatever the network's presence score."""
    posed = data.records["posed"]
    points, truth = outputs["points"][posed], data.records["points"][posed]
    result = metrics.compute_scores(points, truth, data.records["action"][posed])
    if "confidence" in outputs:
        result["confidence"] = metrics.compute_confidence_curve(
            outputs["confidence"][posed], points, truth
        )
    return result


def compute_tracked_fractions(
    infer: InferenceFunction, outputs: NamedArrays, data: CachedDataset
) -> dict[str, float]:
    """Return how often `tracked` is true, for frames with a body and for kinds without one."""
    posed = data.records["posed"]
    bodies = data.get_views(data.records[posed][:_MAX_NEGATIVES])
    rng = np.random.default_rng(0)

    def create_flat_views(level: float, noise: float) -> Array:
        return rng.normal(level, noise, bodies[:50].shape).clip(0, 255).astype(np.uint8)

    negatives = {
        "Upside down": bodies[:, ::-1, ::-1],
        "Lens cap": create_flat_views(6, 2),
        "White": create_flat_views(252, 2),
        "Noise": create_flat_views(128, 40),
    }
    presence = {
        "With a body": outputs["presence"][posed],
        "Empty room": outputs["presence"][~posed],
    }
    presence |= {name: infer(views.copy())["presence"] for name, views in negatives.items()}
    return {name: float((p >= PRESENCE_THRESHOLD).mean()) for name, p in presence.items() if len(p)}
