"""Trains the fusion network. It is small enough for one CPU core."""

import logging

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.common.progress import report_progress
from edge.geometry.skeleton import BELOW_HIPS, FOOT_POINTS
from edge.model.config import TrainingConfig
from edge.model.fusion import BONE_VECTORS, FusionNetwork
from edge.model.network import Tensors
from edge.tracking.fusion import FIRST_INTERVAL
from edge.training.device import enable_mixed_precision
from edge.training.fusion_batches import ROW_RATE, FusionBatches
from edge.training.loop import create_optimizers

logger = logging.getLogger(__name__)

DEFAULT_TRAINING = TrainingConfig(55, 48, 3e-3, "muon", "decay")
LOSS_WEIGHTS = {
    "position": 1,
    "legs": 0.5,
    "velocity": 0.05,
    "sliding": 0.06,
    "length": 0.5,
    "contact": 0.04,
}
_WINDOW_STEPS = 96
_LOG_COUNT = 10


def compute_losses(outputs: Tensors, batch: Tensors) -> Tensors:
    def get_lengths(vectors: Tensor) -> Tensor:
        return (vectors.square().sum(-1) + 1e-8).sqrt()

    points, truth = outputs["points"], batch["truth"]
    errors, intervals = points - truth, batch["interval"][1:]
    is_continued = intervals < FIRST_INTERVAL
    velocity_errors = get_lengths(errors.diff(dim=0)) / intervals * is_continued
    # Noise in a joint at rest is far more visible than the same error in a moving one.
    is_at_rest = get_lengths(truth.diff(dim=0)) / intervals < 0.06
    is_planted = (batch["contacts"][1:] * batch["has_headset"][1:])[..., None]
    lengths, true_lengths = get_lengths(BONE_VECTORS @ points), get_lengths(BONE_VECTORS @ truth)
    distances = get_lengths(errors)
    return {
        "position": distances.mean(),
        "legs": distances[..., BELOW_HIPS].mean(),
        "velocity": (velocity_errors * (1 + 3 * is_at_rest)).mean(),
        "sliding": (velocity_errors[..., FOOT_POINTS] * is_planted).mean(),
        "length": (lengths - true_lengths).abs().mean(),
        "contact": functional.binary_cross_entropy_with_logits(
            outputs["contacts"], batch["contacts"]
        ),
    }


def train_fusion(
    network: FusionNetwork,
    training: FusionBatches,
    validation: FusionBatches | None,
    config: TrainingConfig,
) -> None:
    frame_count = config.epochs * training.minutes * 60 * ROW_RATE
    step_count = max(round(frame_count / (_WINDOW_STEPS * config.batch_size)), 1)
    held_out = validation.sample_batch(_WINDOW_STEPS, 256) if validation else None
    optimizers, error = create_optimizers(network, config), None
    for step in report_progress(range(step_count), "Training"):
        batch = training.sample_batch(_WINDOW_STEPS, config.batch_size)
        with enable_mixed_precision(torch.device("cpu")):
            outputs, _ = network.train()(batch)
        terms = compute_losses(outputs, batch)
        network.zero_grad()
        torch.stack([LOSS_WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = config.get_learning_rate(step / step_count)
            optimizer.step()
        millimetres = 1000 * terms["position"].item()
        error = millimetres if error is None else error + 0.03 * (millimetres - error)
        if (step_count - 1 - step) % max(step_count // _LOG_COUNT, 1) == 0:
            line = f"Step {step + 1} of {step_count}: training error {error:.1f} mm"
            if held_out:
                with torch.no_grad():
                    terms = compute_losses(network.eval()(held_out)[0], held_out)
                line += f", validation error {1000 * terms['position']:.1f} mm"
            logger.info(line)
