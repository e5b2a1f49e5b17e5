"""The fusion network. Its only recurrences are low-pass filters in continuous time, so that one
model serves every frame rate, and so that all of its layers train in parallel over time.

Tensors are (time, batch, ...). edge/tracking/fusion.py describes the observation.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.geometry.mount import EYE_OFFSET
from edge.geometry.skeleton import BONES, HALF_CONFIDENCE_ERROR, NECK, POINTS, WRISTS
from edge.model.network import Tensors
from edge.tracking.fusion import ESTIMATE_SHAPES, FIRST_INTERVAL, OBSERVATION_SHAPES

_POINT_COUNT = len(POINTS)
_POINT_SECONDS = (0.06, 0.3, 1.2)  # time constants of the averages that the network reads
_HEAD_SECONDS = (0.03, 0.08, 0.2, 0.5, 1.5)
_CANDIDATE_COUNT = len(_POINT_SECONDS) + 2  # those averages, the present point, and a controller's
_FEATURE_COUNT = 354
_STANDING_HIP_HEIGHT = 0.92


class FilterBank:
    """Keeps the state of each low-pass filter, in the order of their use."""

    def __init__(self, interval: Tensor, state: Tensor | None) -> None:
        self._interval, self._state, self._offset = interval, state, 0
        self.next_states: list[Tensor] = []

    def apply_filter(self, values: Tensor, rate: Tensor) -> Tensor:
        """Filter (time, batch, n) values. The lag is 1 / `rate` seconds at any frame rate."""
        steps = rate * self._interval
        fractions = (steps / (1 + steps)).maximum((self._interval >= FIRST_INTERVAL).float())
        start, self._offset = self._offset, self._offset + values.shape[-1]
        current = values[0] if self._state is None else self._state[:, start : self._offset]
        outputs = []
        for value, fraction in zip(values.unbind(), fractions.unbind(), strict=True):
            outputs.append(current := current + fraction * (value - current))
        self.next_states.append(current)
        return torch.stack(outputs)

    def compute_averages(self, values: Tensor, seconds: tuple[float, ...]) -> Tensor:
        """Return (time, batch, len(seconds), n): an average for each time constant."""
        rates = 1 / values.new_tensor(seconds).repeat_interleave(values.shape[-1])
        repeated = torch.cat([values] * len(seconds), -1)
        return self.apply_filter(repeated, rates).unflatten(-1, (len(seconds), -1))


class MemoryBlock(nn.Module):
    """Remembers what it chooses at a rate that it chooses, and mixes that into its input."""

    def __init__(self, width: int, memory: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.write = nn.Linear(width, 2 * memory)
        self.expand, self.contract = nn.Linear(width + memory, hidden), nn.Linear(hidden, width)
        self.dropout = nn.Dropout(dropout)
        with torch.no_grad():
            self.write.bias[memory:] = torch.linspace(-5, 0, memory)

    def forward(self, x: Tensor, filters: FilterBank) -> Tensor:
        normalized = self.norm(x)
        values, logits = self.write(normalized).float().chunk(2, -1)
        memory = filters.apply_filter(values, 0.15 + 60 * logits.sigmoid())
        hidden = functional.silu(self.expand(torch.cat([normalized, memory], -1)))
        if self.training:  # one mask for the whole window, since a changing one would be jitter
            hidden = hidden * self.dropout(torch.ones_like(hidden[:1]))
        return x + self.contract(hidden)


class FusionNetwork(nn.Module):
    def __init__(self, width: int = 192, depth: int = 3, dropout: float = 0.05) -> None:
        super().__init__()
        self.embed = nn.Linear(_FEATURE_COUNT, width)
        self.blocks = nn.ModuleList(
            MemoryBlock(width, 96, 2 * width, dropout) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        # For each point: an offset, a weight for each candidate and a filter rate. Then contacts.
        self.output = nn.Linear(width, _POINT_COUNT * (4 + _CANDIDATE_COUNT) + 2)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, inputs: Tensors, state: Tensor | None = None) -> tuple[Tensors, Tensor]:
        filters = FilterBank(inputs["interval"], state)
        with torch.no_grad(), torch.autocast(inputs["points"].device.type, enabled=False):
            eyes, head_axes = _get_head_pose(inputs)
            features, candidates, origin, heading = _compute_features(
                inputs, eyes, head_axes, filters
            )
        x = self.embed(features).float()
        for block in self.blocks:
            x = block(x, filters)
        with torch.autocast(x.device.type, enabled=False):
            values = self.output(self.norm(x))
            offsets, weights, rates = (
                values[..., 2:]
                .unflatten(-1, (_POINT_COUNT, -1))
                .split([3, _CANDIDATE_COUNT, 1], -1)
            )
            local = (weights.softmax(-1)[..., None] * candidates).sum(-2) + 0.1 * offsets
            # This last filter removes jitter, and holds a planted foot still.
            rates = (4 + rates.clamp(-9, 3)).exp().expand_as(local)
            points = filters.apply_filter((local @ heading + origin).flatten(2), rates.flatten(2))
        outputs = {
            "points": points.unflatten(-1, (-1, 3)),
            "contacts": values[..., :2],
            "head_axes": head_axes,
        }
        return outputs, torch.cat(filters.next_states, -1)


class FusionStep(nn.Module):
    """One time step on flat vectors, which is what a fusion file holds."""

    def __init__(self, network: FusionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, observation: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        parts = observation.split([math.prod(shape) for shape in OBSERVATION_SHAPES.values()])
        shapes = zip(OBSERVATION_SHAPES.items(), parts, strict=True)
        inputs = {name: part.reshape(1, 1, *shape) for (name, shape), part in shapes}
        outputs, state = self.network(inputs, state)
        return torch.cat([outputs[name].flatten() for name in ESTIMATE_SHAPES]), state


def _create_combinations(*rows: Mapping[str, float]) -> Tensor:
    """Return a matrix that takes weighted sums of points. Indexing would export as a Gather."""
    return torch.tensor([[float(row.get(name, 0)) for name in POINTS] for row in rows])


_BODY_AXES = _create_combinations(
    {"LeftUpLeg": 0.5, "RightUpLeg": 0.5},  # the pelvis
    {"LeftUpLeg": 1, "RightUpLeg": -1},  # left
    # Up: the trunk and the shins, which are near vertical whether standing or sitting
    {POINTS[NECK]: 2, "LeftUpLeg": -1, "RightUpLeg": -1}
    | {"LeftLeg": 1, "RightLeg": 1, "LeftFoot": -1, "RightFoot": -1},
)
_TRUNK_LEFT = _create_combinations({"LeftArm": 1, "RightArm": -1, "LeftUpLeg": 1, "RightUpLeg": -1})
_SELECT_WRISTS = _create_combinations(*({POINTS[wrist]: 1} for wrist in WRISTS))
BONE_VECTORS = _create_combinations(*({POINTS[a]: -1, POINTS[b]: 1} for a, b in BONES))
_UP = torch.tensor([0.0, 1, 0])


def _normalize(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-12).rsqrt()


def get_heading_axes(left: Tensor) -> Tensor:
    """Return the rows x, y and z of a level frame whose x is nearest to `left`."""
    x = _normalize(left * (1 - _UP) + left.new_tensor([1e-5, 0, 0]))
    z = x @ left.new_tensor([[0, 0, 1], [0, 0, 0], [-1, 0, 0]])
    return torch.stack([x, _UP.expand_as(x), z], -2)


def _get_head_pose(inputs: Tensors) -> tuple[Tensor, Tensor]:
    """With no headset, use the pose that puts the hips upright at the origin, facing -z."""
    pelvis, left, up = (_BODY_AXES @ inputs["points"]).unbind(-2)
    up = _normalize(up + 1e-5 * _UP)
    forward = _normalize(torch.linalg.cross(left + left.new_tensor([1e-5, 2e-6, 3e-6]), up))
    axes = torch.stack([torch.linalg.cross(forward, up), up, -forward], -1)
    eyes = _STANDING_HIP_HEIGHT * _UP - (pelvis[..., None, :] @ axes).squeeze(-2)
    has_headset = inputs["has_headset"] > 0
    return (
        torch.where(has_headset, inputs["eyes"], eyes),
        torch.where(has_headset[..., None], inputs["head_axes"], axes),
    )


def _compute_features(
    inputs: Tensors, eyes: Tensor, head_axes: Tensor, filters: FilterBank
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return features and candidate points in the trunk's level frame, and that frame.

    History is averaged in the world, where a planted foot is constant, and then rotated.
    """
    points = inputs["points"] @ head_axes + eyes[..., None, :]
    origin = eyes[..., None, :] - eyes.new_tensor(EYE_OFFSET[None]) @ head_axes
    has_confidence = (inputs["confidence"][..., :1] > 0).float()
    confidence = (inputs["confidence"] + 0.5 * (1 - has_confidence)).clamp(0.02, 0.98)
    log_errors = (HALF_CONFIDENCE_ERROR * (1 / confidence - 1)).log() + 2.7
    lengths = (BONE_VECTORS @ inputs["points"]).square().sum(-1).sqrt()

    weights = confidence.square()[..., None]
    weighted = torch.cat([points * weights, weights], -1).flatten(2)
    sums, totals = (
        filters.compute_averages(weighted, _POINT_SECONDS).unflatten(-1, (-1, 4)).split([3, 1], -1)
    )
    # The head's position and its up and forward axes, the trunk's left, and the wrists
    has_wrists = inputs["has_wrists"][..., None]
    seen_wrists = _SELECT_WRISTS @ points
    wrist_shifts = (inputs["wrists"] - seen_wrists) * has_wrists
    motion = [origin, head_axes[..., 1:, :], _TRUNK_LEFT @ points, seen_wrists + wrist_shifts]
    vectors = torch.cat(motion, -2)
    averages = filters.compute_averages(vectors.flatten(2), _HEAD_SECONDS).unflatten(-1, (-1, 3))
    heading = get_heading_axes(averages[..., 1, 3, :])
    scales = eyes.new_tensor(_HEAD_SECONDS)[:, None, None] ** -0.7
    velocities = ((vectors[..., None, :, :] - averages) * scales).flatten(2, 3) @ heading.mT

    with_wrists = points + _SELECT_WRISTS.T @ wrist_shifts
    world_candidates = [points[:, :, None], with_wrists[:, :, None], sums / totals]
    candidates = (torch.cat(world_candidates, 2).flatten(2, 3) - origin) @ heading.mT
    candidates = candidates.unflatten(2, (_CANDIDATE_COUNT, -1))
    present = candidates[:, :, :1]
    height = (eyes[..., 1:2].clamp(-0.2, 2.4) - 1.5) * inputs["has_floor"] * 4
    is_first = (inputs["interval"] >= FIRST_INTERVAL).float()
    slow_values = torch.cat([8 * lengths - 2, height, is_first], -1)
    features = [
        3 * present + 2 * _UP,
        8 * (candidates[:, :, 2:] - present),
        8 * wrist_shifts @ heading.mT,
        velocities,
        2 * head_axes[..., 1:, :] @ heading.mT,
        log_errors,
        filters.compute_averages(slow_values, (2.0,)),
        inputs["camera"] * eyes.new_tensor([10, 3])[:, None],
        height,
        has_confidence,
        inputs["has_wrists"],
        inputs["has_headset"],
        inputs["has_floor"],
        10 * inputs["interval"].clamp(max=0.2),
    ]
    flat = torch.cat([feature.flatten(2) for feature in features], -1)
    return functional.hardtanh(flat, -10, 10), candidates.transpose(2, 3), origin, heading
