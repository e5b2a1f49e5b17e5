"""Everything but the body: rooms, furniture and accessories, made of simple solids."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.geometry.mount import Mount
from edge.geometry.skeleton import SIDES
from edge.renderer import rig
from edge.renderer.body import Skeleton
from edge.renderer.materials import sample_colour, sample_material, sample_skin_tone


@dataclass(frozen=True, eq=False)
class SceneObject:
    solid: str  # a name in `rasterizer.SOLIDS`, each of which fills a unit cube
    size: Array
    centre: Array
    axes: Array
    material: Array
    worn: bool = False  # counts as body in the mask

    def transform(self, axes: Array, offset: Array) -> "SceneObject":
        return replace(self, centre=axes @ self.centre + offset, axes=axes @ self.axes)


def _create_part(solid: str, size: object, centre: object, surface: Array) -> SceneObject:
    return SceneObject(solid, np.array(size, float), np.array(centre, float), np.eye(3), surface)


def _create_furniture(
    rng: Generator, width: float, depth: float, height: float, back: bool
) -> list[SceneObject]:
    """Create a table, or with `back` a chair."""
    surface, frame = (
        sample_material(rng, sample_colour(rng), 0.5, 0.8),
        sample_material(rng, sample_colour(rng), 0, 1),
    )
    slab = height if rng.random() < 0.25 else rng.uniform(0.02, 0.08)
    parts = [_create_part("box", (width, slab, depth), (0, height - slab / 2, 0), surface)]
    for x, z in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        foot = (0.43 * x * width, height / 2 - 0.01, 0.43 * z * depth)
        parts.append(_create_part("rod", (0.04, height, 0.04), foot, frame))
    if back:
        parts.append(
            _create_part("box", (width, 0.4, 0.05), (0, height + 0.25, -depth / 2), surface)
        )
    return parts


def _create_clutter_object(rng: Generator, scale: float, floor: float) -> SceneObject:
    size = scale * rng.lognormal(0, 0.6, 3).clip(0.1, 2.2)
    if rng.random() < 0.25:
        size[1] = 0.01
    # Some are limb-coloured, so that colour alone cannot identify an arm.
    fill_colour = sample_skin_tone(rng) if rng.random() < 0.12 else sample_colour(rng)
    solid = str(rng.choice(["box", "box", "rod", "ball"]))
    return _create_part(
        solid, size, (0, floor + size[1] / 2, 0), sample_material(rng, fill_colour, 0.5, 0.5)
    )


def sample_room(rng: Generator, clearance: float) -> list[SceneObject]:
    """Return a floor at y = 0, and walls and furniture at least `clearance` metres away."""
    width, depth = rng.uniform(1.2, 7, 2) + 2 * clearance
    x, z = rng.uniform(-0.5, 0.5, 2) * (np.array([width, depth]) - 2 * clearance - 0.8)
    height = rng.uniform(2.6, 4)
    floor, walls = (
        sample_material(rng, sample_colour(rng), 0.7, 1.6),
        sample_material(rng, sample_colour(rng), 0.6, 2.5),
    )
    objects = [
        _create_part("floor", (width, 1, depth), (x, 0.5, z), floor),
        _create_part("walls", (width, height, depth), (x, height / 2, z), walls),
    ]
    for _ in range(rng.integers(0, 16)):
        kind = rng.random()
        if kind < 0.14:
            top = rng.uniform(0.4, 0.9)
            group = _create_furniture(
                rng, rng.uniform(0.6, 1.6), rng.uniform(0.5, 0.8), top, back=False
            )
            for position in rng.uniform(-0.25, 0.25, (rng.integers(4), 3)) * [1, 0, 1]:
                group.append(
                    _create_clutter_object(rng, 0.15, top).transform(
                        rig.compose_rotation("y", 360 * rng.random()), position
                    )
                )
        elif kind < 0.26:
            group = _create_furniture(rng, 0.45, 0.45, 0.45, back=True)
        else:
            group = [
                _create_clutter_object(
                    rng, float(rng.choice([0.1, 0.2, 0.4, 0.8])), rng.uniform(0, 0.01)
                )
            ]
        reach = clearance + np.hypot(*group[0].size[::2]) * 0.4 + rng.exponential(0.8)
        position = rig.compose_rotation("y", rng.uniform(0, 360)) @ [0, 0, reach]
        axes = rig.compose_rotation("y", rng.uniform(0, 360))
        objects += [part.transform(axes, position) for part in group]
    heading = rig.compose_rotation("y", rng.uniform(0, 360))
    return [item.transform(heading, np.zeros(3)) for item in objects]


def sample_seat(rng: Generator, skeleton: Skeleton, floor: float) -> list[SceneObject]:
    """Return a chair under hips that are low, and sometimes a desk in front."""
    hips = skeleton.joints["Hips"]
    height = hips[1] - floor - 0.14
    if not 0.25 < height < 0.58 or rng.random() < 0.3:
        return []
    parts = _create_furniture(rng, rng.uniform(0.4, 0.9), 0.48, height, back=rng.random() < 0.6)
    if rng.random() < 0.35:
        desk = _create_furniture(rng, 1.2, 0.6, height + 0.28, back=False)
        parts += [
            part.transform(np.eye(3), np.array([0, 0, rng.uniform(0.7, 1)])) for part in desk[:1]
        ]
    forward = skeleton.axes[rig.BONE["Hips"]][:, 2]
    heading = rig.compose_rotation("y", np.degrees(np.arctan2(forward[0], forward[2])))
    return [part.transform(heading, np.array([hips[0], floor, hips[2]])) for part in parts]


def sample_accessories(
    rng: Generator, bottoms: Array, mount: Mount
) -> list[tuple[str, SceneObject]]:
    """Return objects that move with a bone, each with that bone's name and in its frame."""
    plastic = sample_material(rng, np.full(3, rng.choice([0.06, 0.12, 0.85])), 0, 1)
    items = []
    if mount.up < 0.08 and rng.random() < 0.6:  # a camera above the eyes is on a cap instead
        centre = (0, mount.up + rng.uniform(0.045, 0.07), 0.125)
        items.append(("Head", _create_part("box", (0.18, 0.08, 0.09), centre, plastic)))
    if rng.random() < 0.1:
        length, flare = rng.uniform(0.35, 0.7), rng.uniform(0.48, 0.62)
        skirt = _create_part(
            "cone", (flare, length, flare * 0.9), (0, 0.04 - length / 2, 0.03), bottoms
        )
        items.append(("Hips", replace(skirt, worn=True)))
    controllers = rng.random() < 0.3
    for side, outwards in zip(SIDES, (1, -1), strict=True):
        palm = np.array([0.09 * outwards, -0.03, 0])
        if controllers:
            head = rng.uniform(0.05, 0.1)
            items.append((side + "Hand", _create_part("ball", (0.04, 0.04, 0.16), palm, plastic)))
            knob = _create_part("ball", (head, 0.05, head), palm + np.array([0, 0, 0.075]), plastic)
            items.append((side + "Hand", knob))
        elif rng.random() < 0.15:
            items.append(
                (side + "Hand", replace(_create_clutter_object(rng, 0.08, 0), centre=palm * 1.3))
            )
        if rng.random() < 0.12:
            items.append(
                (side + "Hand", _create_part("ball", (0.03, 0.06, 0.075), (0, 0, 0), plastic))
            )
    return items
