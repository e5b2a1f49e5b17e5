"""Batches for the fusion network, at random frame rates and with the faults of real set-ups."""

import numpy as np
import torch
from torch import Tensor

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.data.sequences import Sequence
from edge.geometry.mount import EYE_OFFSET
from edge.geometry.rotations import to_matrix
from edge.geometry.skeleton import HALF_CONFIDENCE_ERROR, MIRRORED_INDICES, POINT_INDEX, WRISTS
from edge.model.fusion import get_heading_axes
from edge.model.network import Tensors
from edge.tracking.fusion import FIRST_INTERVAL
from edge.tracking.world import get_head_frame_points, get_point_confidence

ROW_RATE = 30  # of the rendered truth
# Low rates cover more seconds in a batch, which teaches long-term memory.
_FRAME_RATES = torch.tensor([12.0, 15, 20, 25, 30, 30, 30, 30, 30, 30, 45, 60, 60, 90, 120])
_HIPS = POINT_INDEX["LeftUpLeg"], POINT_INDEX["RightUpLeg"]
_FLIP = torch.tensor([-1.0, 1, 1])


class FusionBatches:
    """All sequences are joined end to end. A window that crosses a join restarts there."""

    def __init__(self, sequences: list[Sequence]) -> None:
        tables = [table for sequence in sequences if (table := _tabulate(sequence))]
        if not tables:
            raise UserError("The engine found nobody in the training sequences.")
        rows = {
            name: torch.from_numpy(np.concatenate([table[name] for table in tables])).float()
            for name in tables[0]
        }
        mirrored = _mirror(rows)
        self._rows = {name: torch.cat([rows[name], mirrored[name]]) for name in rows}
        lengths = torch.tensor([len(table["truth"]) for table in tables] * 2)
        self._sequence_indices = torch.repeat_interleave(lengths)
        self._last_rows = (lengths.cumsum(0) - 1)[self._sequence_indices]
        self.minutes = len(rows["truth"]) / ROW_RATE / 60

    def sample_batch(self, step_count: int, size: int) -> Tensors:
        """Return an observation with its `truth` and `contacts`, as (steps, size, ...) tensors."""
        intervals = (1 / _FRAME_RATES[torch.randint(len(_FRAME_RATES), (size,))]).repeat(
            step_count, 1
        )
        is_dropped = torch.rand(step_count, size) < 0.2 * _sample_mask(size, 0.3) * torch.rand(size)
        intervals = (intervals * (1 + is_dropped * torch.randint(1, 5, (step_count, size)))).clamp(
            max=0.25
        )
        speed = torch.exp(0.12 * torch.randn(size))
        row_count = len(self._last_rows)
        positions = torch.rand(size).double() * row_count + intervals.cumsum(0) * speed * ROW_RATE
        positions %= row_count
        batch = self._interpolate(positions, list(self._rows))
        sequence_indices = self._sequence_indices[positions.long()]
        is_first = sequence_indices != sequence_indices.roll(1, 0)
        is_first[0] = True
        is_first[1:] |= positions[1:] < positions[:-1]
        batch["interval"] = intervals.masked_fill(is_first, FIRST_INTERVAL)[..., None]

        _scale_bodies(batch)
        _perturb_points(batch)
        # An error in the camera's latency pairs the image with another moment's headset pose.
        shifted = positions + 0.008 * ROW_RATE * torch.randn(size) * _sample_mask(size, 0.4)
        shifted = shifted.clamp(0, row_count - 1)
        is_same = self._sequence_indices[shifted.long()] == sequence_indices
        head = self._interpolate(shifted.where(is_same, positions), ["eyes", "head_axes"])
        batch["eyes"], batch["head_axes"] = head["eyes"] * batch["scale"], head["head_axes"]
        _add_devices(batch)
        return batch

    def _interpolate(self, positions: Tensor, names: list[str]) -> Tensors:
        before = positions.long()
        after, fractions = (before + 1).minimum(self._last_rows[before]), positions.frac().float()
        return {
            name: torch.lerp(
                rows[before], rows[after], fractions.reshape(*before.shape, *[1] * (rows.ndim - 1))
            )
            for name in names
            for rows in [self._rows[name]]
        }


def _tabulate(sequence: Sequence) -> dict[str, Array]:
    """Return a row for each truth sample, with the engine's points interpolated in the world."""
    tracked = [i for i, pose in enumerate(sequence.poses) if pose.joints is not None]
    if len(tracked) < 2:
        return {}
    mount, rows, truth = sequence.mount, sequence.frame_rows[tracked], sequence.points
    eyes = np.array([tuple(pose.position) for pose in sequence.headset_poses])
    axes = np.array([to_matrix(pose.rotation).T for pose in sequence.headset_poses])
    seen = np.array([get_head_frame_points(sequence.poses[i], mount) for i in tracked])
    positions = np.interp(np.arange(len(truth)), rows, np.arange(len(rows)))
    before = np.minimum(positions.astype(int), len(rows) - 2)

    def interpolate(values: Array) -> Array:
        fractions = (positions - before).reshape(-1, *[1] * (values.ndim - 1))
        return np.asarray(values[before] + fractions * (values[before + 1] - values[before]))

    confidence = interpolate(np.array([get_point_confidence(sequence.poses[i]) for i in tracked]))
    # A joint that the engine sees follows the true path between frames. A hidden one does not.
    visibility = np.clip((confidence - 0.3) / 0.4, 0, 1)[..., None]
    points = interpolate(seen @ axes[rows] + eyes[rows, None])
    points += visibility * (truth - interpolate(truth[rows]))
    distances = np.abs(np.arange(len(truth))[:, None] - rows).min(axis=1)
    camera = [mount.position - EYE_OFFSET, mount.rotation[:, 2]]
    return {
        "truth": truth,
        "points": points,
        "confidence": np.where(distances[:, None] > 2, np.minimum(confidence, 0.1), confidence),
        "contacts": sequence.contacts,
        "eyes": eyes,
        "head_axes": axes,
        "camera": np.tile(camera, (len(truth), 1, 1)),
    }


def _mirror(rows: Tensors) -> Tensors:
    return {
        "truth": rows["truth"][:, MIRRORED_INDICES] * _FLIP,
        "points": rows["points"][:, MIRRORED_INDICES] * _FLIP,
        "confidence": rows["confidence"][:, MIRRORED_INDICES],
        "contacts": rows["contacts"].flip(1),
        "eyes": rows["eyes"] * _FLIP,
        "head_axes": rows["head_axes"] * _FLIP * _FLIP[:, None],
        "camera": rows["camera"] * _FLIP,
    }


def _sample_mask(size: int, probability: float, *shape: int) -> Tensor:
    return (torch.rand(size, *shape) < probability).float()


def _scale_bodies(batch: Tensors) -> None:
    batch["scale"] = scale = 1 + 0.035 * torch.randn(batch["eyes"].shape[1], 1)
    batch["eyes"] *= scale
    batch["truth"] *= scale[..., None]
    batch["points"] *= scale[..., None]


def _perturb_points(batch: Tensors) -> None:
    """Move the points to the head's frame, as another network or mount might see them."""
    truth, size = batch["truth"], batch["truth"].shape[1]
    has_confidence = _sample_mask(size, 0.88, 1) * (batch["confidence"] > 0)
    expected = HALF_CONFIDENCE_ERROR * (1 / batch["confidence"].clamp(0.05, 0.99) - 1)
    expected = expected.where(batch["confidence"] > 0, 0.08)[..., None]
    noise = torch.randn_like(truth) * 0.15 * torch.rand(size, 1, 1) ** 2
    bias = torch.randn_like(truth[0]) * 0.4 * torch.rand(size, 1, 1) * _sample_mask(size, 0.4, 1, 1)
    errors = batch["points"] - truth + (noise + bias) * expected.clamp(max=0.2)
    # A more accurate network reports a higher confidence, if it reports one.
    factor = 1 - torch.rand(size, 1, 1) * _sample_mask(size, 0.15, 1, 1)
    batch["confidence"] = has_confidence / (1 + (factor * expected)[..., 0] / HALF_CONFIDENCE_ERROR)
    points = (truth + factor * errors - batch["eyes"][..., None, :]) @ batch["head_axes"].mT

    amount = torch.rand(size, 1, 1) * _sample_mask(size, 0.55, 1, 1)
    camera = batch["camera"][..., :1, :]
    rotation = torch.randn(size, 1, 3) * 0.035 * amount
    points = points + torch.linalg.cross(rotation[None], points - camera)
    batch["points"] = points + torch.randn(size, 1, 3) * 0.014 * amount


def _add_devices(batch: Tensors) -> None:
    """Choose which windows have a headset, a known floor and controllers."""
    truth = batch["truth"]
    step_count, size = truth.shape[:2]
    has_headset = _sample_mask(size, 0.87, 1)
    is_later = torch.arange(step_count)[:, None] > torch.randint(-step_count, step_count, (size,))
    has_wrists = has_headset * _sample_mask(size, 0.4, 1) * _sample_mask(size, 0.93, 2)
    has_wrists = has_wrists * (1 - _sample_mask(size, 0.1, 2) * is_later[..., None])
    # The grip's offset turns with the hand, for which the head is a rough substitute.
    grip = torch.randn(size, 2, 3) * 0.016 * torch.rand(size, 1, 1).sqrt()
    wrists = truth[:, :, WRISTS] + grip @ batch["head_axes"]
    on_table = truth[:1, :, WRISTS] + 0.5 * torch.randn(size, 2, 3)
    wrists = on_table.where(_sample_mask(size, 0.05, 2, 1) > 0, wrists)

    is_wrong = _sample_mask(size, 0.07)
    floor = 0.012 * torch.randn(size) + is_wrong * 0.35 * torch.randn(size)
    slope = _sample_mask(size, 0.02) * 0.15 * torch.randn(size)
    floor = floor + slope * batch["interval"][..., 0].clamp(max=0.25).cumsum(0).clamp(max=4)
    shift = floor[..., None] * torch.tensor([0.0, 1, 0])
    jitter = torch.randn(step_count, size, 3) * 0.001 * torch.rand(size, 1) ** 2

    # With no headset, the hips stay above the origin and face -z.
    left, right = truth[:, :, _HIPS].unbind(2)
    centred = truth - ((left + right) / 2 * torch.tensor([1.0, 0, 1]))[:, :, None]
    centred = centred @ get_heading_axes(right - left).mT
    batch["truth"] = (truth + shift[:, :, None]).where(has_headset[..., None] > 0, centred)
    batch["eyes"] = batch["eyes"] + shift + jitter
    batch["wrists"], batch["has_wrists"] = wrists + shift[:, :, None], has_wrists
    batch["has_headset"] = has_headset.expand(step_count, -1, -1)
    batch["has_floor"] = batch["has_headset"] * _sample_mask(size, 0.92, 1)
