"""Training losses.

Targets, for a batch: `points`; `keypoints_2d`, their view coordinates from 0 to 1; `visible`,
whether they are in the view; `depth` and `regions` maps; and the flags `posed` (an upright body is
present), `has_depth` and `has_regions`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from edge.data.layout import BODY
from edge.geometry.skeleton import HALF_CONFIDENCE_ERROR, HEATMAP_JOINTS, NECK
from edge.model.network import Tensors


def draw_gaussians(keypoints_2d: Tensor, side: int, sigma: float) -> Tensor:
    """Return (batch, joints, side, side) maps that peak at 1."""
    offsets = torch.arange(side, device=keypoints_2d.device) + 0.5 - keypoints_2d[..., None] * side
    horizontal, vertical = torch.exp(-(offsets**2) / (2 * sigma**2)).unbind(2)
    return vertical[..., :, None] * horizontal[..., None, :]


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average over the leading entries that `mask` selects. Return zero if it selects none."""
    values = values.reshape(*mask.shape, -1).mean(-1)
    return (values * mask).sum() / mask.sum().clamp(min=1)


def subtract_neck(points: Tensor) -> Tensor:
    return points[:, :NECK] - points[:, NECK:]


def compute_paper_losses(outputs: Tensors, targets: Tensors) -> Tensors:
    """Equations 1 to 7, with a term of our own for Neck's position."""
    posed, points = targets["posed"], outputs["points"]
    pose = (subtract_neck(points) - subtract_neck(targets["points"])) ** 2
    neck = (points - targets["points"])[:, NECK] ** 2
    terms = {
        "pose": 200 * _compute_masked_mean(pose, posed),
        "neck": 20 * _compute_masked_mean(neck, posed),
    }

    side = outputs["heatmaps"].shape[-1]
    truth = draw_gaussians(targets["keypoints_2d"], side, sigma=max(side / 32, 1))
    truth = (truth * targets["visible"][..., None, None])[:, HEATMAP_JOINTS]
    for name in ("heatmaps", "rebuilt"):
        if name in outputs:
            terms[name] = 200 * _compute_masked_mean((outputs[name] - truth) ** 2, posed)
    if "depth" in outputs:
        error = (outputs["depth"] - targets["depth"]) ** 2
        terms["depth"] = 100 * _compute_masked_mean(error, targets["has_depth"])
    if "regions" in outputs:
        regions = targets["regions"]
        if outputs["regions"].shape[1] == 2:
            regions = (regions == BODY).long()
        error = F.cross_entropy(outputs["regions"], regions, reduction="none")
        terms["regions"] = 10 * _compute_masked_mean(error, targets["has_regions"])
    return terms


def compute_headset_losses(outputs: Tensors, targets: Tensors) -> Tensors:
    posed, truth = targets["posed"], targets["points"]
    is_visible = targets["visible"] & posed[:, None]
    relative = (subtract_neck(outputs["points"]) - subtract_neck(truth)).norm(dim=-1)
    absolute = (outputs["points"] - truth).norm(dim=-1)
    direction = (outputs["rays"] - F.normalize(truth, dim=-1)).norm(dim=-1)

    side = outputs["heatmaps"].shape[-1]
    target_maps = F.normalize(
        draw_gaussians(targets["keypoints_2d"], side, sigma=0.6).flatten(2), p=1, dim=-1
    )
    heatmaps = -(target_maps * outputs["heatmaps"].flatten(2).log_softmax(-1)).sum(-1)

    # Confidence codes the scale of a Laplace distribution over the joint's error.
    confidence = outputs["confidence"].clamp(1e-3, 1 - 1e-3)
    expected_error = HALF_CONFIDENCE_ERROR * (1 - confidence) / confidence
    negative_log_likelihood = (
        absolute.detach() / expected_error + (expected_error / HALF_CONFIDENCE_ERROR).log()
    )

    classes = torch.arange(3, device=posed.device).view(3, 1, 1)
    stride = targets["regions"].shape[-1] // side
    class_fractions = F.avg_pool2d((targets["regions"][:, None] == classes).float(), stride)
    regions = F.cross_entropy(outputs["regions"], class_fractions, reduction="none")
    depth = (outputs["depth"] - F.avg_pool2d(targets["depth"], stride)).abs()
    depth = depth * (0.3 + class_fractions[:, BODY : BODY + 1])

    # Nine frames in ten have an upright body. Unweighted, ambiguous frames would count as tracked.
    presence = F.binary_cross_entropy(outputs["presence"][:, 0], posed.float(), 1.0 + 3 * ~posed)
    return {
        "pose": 10 * _compute_masked_mean(relative, posed)
        + 10 * _compute_masked_mean(absolute, posed),
        "direction": 4 * _compute_masked_mean(direction, is_visible),
        "heatmaps": _compute_masked_mean(heatmaps, is_visible),
        "confidence": 0.3 * _compute_masked_mean(negative_log_likelihood, posed),
        "presence": presence,
        "depth": 12 * _compute_masked_mean(depth, targets["has_depth"]),
        "regions": _compute_masked_mean(regions, targets["has_regions"]),
    }
