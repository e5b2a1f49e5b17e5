"""Parses a BVH file."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.common.errors import UserError


@dataclass(frozen=True, eq=False)
class BvhMotion:
    """Joints are keyed by name without a namespace, and parents precede their children."""

    parents: dict[str, str | None]
    offsets: dict[str, Array]  # from the parent, in its axes
    rotations: dict[str, Array]  # (frames, 3, 3), in the world
    root_positions: Array  # (frames, 3)
    frame_rate: float

    def list_ancestors(self, name: str) -> list[str]:
        """Return the chain from the root to the joint itself."""
        parent = self.parents[name]
        return [*self.list_ancestors(parent), name] if parent else [name]

    def compute_positions(self, at_rest: bool = False) -> dict[str, Array]:
        """Return each joint's (frames, 3) position relative to the root's, or its (3,) at rest."""
        positions: dict[str, Array] = {}
        for name, parent in self.parents.items():
            if parent is None:
                positions[name] = np.zeros(3 if at_rest else self.root_positions.shape)
            else:
                offset = self.offsets[name]
                positions[name] = positions[parent] + (
                    offset if at_rest else self.rotations[parent] @ offset
                )
        return positions


def parse_bvh(text: str) -> BvhMotion:
    try:
        hierarchy, motion = text.split("MOTION")
        _, frame_count, _, _, frame_time, *numbers = motion.split()
        parents, offsets, channels = _parse_hierarchy(hierarchy)
        column_count = sum(map(len, channels.values()))
        values = np.array(numbers, float).reshape(-1, column_count)
        if len(values) != int(frame_count):
            raise UserError(f"it states Frames: {frame_count}, but has {len(values)} rows")
        if not 0 < float(frame_time) < np.inf:
            raise UserError(f"its Frame Time is {frame_time}; expected seconds above zero")
        if (
            not len(values)
            or not np.isfinite([*values.ravel(), *np.ravel([*offsets.values()])]).all()
        ):
            raise UserError("it has no frames, or has values that are not finite")
        rotations, root_positions = _apply_channels(parents, channels, values)
    except (ValueError, LookupError, StopIteration):
        raise UserError("it is not a complete BVH file. Export it again") from None
    return BvhMotion(parents, offsets, rotations, root_positions, 1 / float(frame_time))


def _parse_hierarchy(
    text: str,
) -> tuple[dict[str, str | None], dict[str, Array], dict[str, list[str]]]:
    parents: dict[str, str | None] = {}
    offsets, channels, stack = {}, {}, list[str]()
    words = iter(text.replace("{", " { ").replace("}", " } ").split())
    for word in words:
        if word in ("ROOT", "JOINT", "End"):
            name = " ".join(iter(words.__next__, "{")).split(":")[-1]  # it may contain spaces
            name = f"{stack[-1]}.end" if word == "End" else name
            if name in parents:
                raise UserError(f"it has two joints named {name}")
            parents[name] = stack[-1] if stack else None
            stack.append(name)
        elif word == "}":
            stack.pop()
        elif word == "OFFSET":
            offsets[stack[-1]] = np.array([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            channels[stack[-1]] = [next(words) for _ in range(int(next(words)))]
    if offsets.keys() != parents.keys():
        raise ValueError
    return parents, offsets, channels


def _apply_channels(
    parents: dict[str, str | None], channels: dict[str, list[str]], values: Array
) -> tuple[dict[str, Array], Array]:
    rotations: dict[str, Array] = {}
    root_positions, columns = np.zeros((len(values), 3)), iter(values.T)
    for name, parent in parents.items():
        series = {channel.capitalize(): next(columns) for channel in channels.get(name, [])}
        angles = {key[0]: column for key, column in series.items() if key.endswith("rotation")}
        local = np.tile(np.eye(3), (len(values), 1, 1))
        if angles:
            degrees = np.column_stack([*angles.values()])
            local = Rotation.from_euler("".join(angles), degrees, degrees=True).as_matrix()
        rotations[name] = rotations[parent] @ local if parent else local
        # Some rigs have a fixed root above the joint that moves.
        if "Xposition" in series and not root_positions.any():
            root_positions = np.column_stack([series[f"{axis}position"] for axis in "XYZ"])
    return rotations, root_positions
