"""Renders a clothed body in a room, from a camera on its head."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.geometry.lens import Lens
from edge.geometry.mount import Mount
from edge.geometry.skeleton import POINTS, SIDES
from edge.renderer import rig, scene_objects
from edge.renderer.body import Body, Skeleton, get_topology
from edge.renderer.clothing import ClothingGenerator, Outfit
from edge.renderer.materials import create_texture_bank
from edge.renderer.motion import Clip
from edge.renderer.rasterizer import Lighting, Rasterizer, Scene
from edge.renderer.scene_objects import SceneObject
from edge.renderer.sensor import Sensor, get_circle_maps


@dataclass(frozen=True, eq=False)
class RenderedFrame:
    image: Array
    depth: Array
    mask: Array
    points: Array | None  # (17, 3) in the camera frame, or None with nobody there
    camera_axes: Array  # camera frame to world
    camera_position: Array


@dataclass(frozen=True, eq=False)
class SceneConfig:
    """What is constant over the frames of a sequence."""

    body: Body
    outfit: Outfit
    accessories: list[tuple[str, SceneObject]]
    grip: float
    room: list[SceneObject]
    lighting: Lighting
    sensor: Sensor
    mount: Mount

    @classmethod
    def sample(
        cls,
        rng: Generator,
        body: Body,
        clothing: ClothingGenerator,
        mount: Mount,
        clearance: float = 0.4,
    ) -> "SceneConfig":
        room = scene_objects.sample_room(rng, clearance)
        outfit = clothing.sample_outfit(
            rng, background_colour=room[0].material[:3] if rng.random() < 0.1 else None
        )
        accessories = scene_objects.sample_accessories(rng, outfit.materials[1], mount)
        lighting, sensor = Lighting.sample(rng), Sensor.sample(rng)
        return cls(body, outfit, accessories, rng.uniform(-0.1, 1), room, lighting, sensor, mount)

    def get_camera_pose(self, skeleton: Skeleton) -> tuple[Array, Array]:
        head = skeleton.axes[rig.BONE["Head"]]
        return head @ self.mount.rotation, skeleton.joints["Head"] + head @ self.mount.position

    def pose_clip(self, clip: Clip) -> tuple[list[Skeleton], Array]:
        """Return each frame's skeleton, and the offset that carries it over a floor at y = 0."""
        rest = self.body.joints
        travel = clip.travel * np.linalg.norm(rest["LeftFoot"] - rest["LeftUpLeg"])
        travel -= travel.mean(axis=0)
        skeletons = [self.body.apply_posture(posture, self.grip) for posture in clip.postures]
        toes = [min(s.joints[side + "ToeBase"][1] for side in SIDES) for s in skeletons]
        travel[:, 1] += 0.035 - np.median(toes + travel[:, 1])
        return skeletons, travel

    def is_plausible(self, skeleton: Skeleton) -> bool:
        """Return False if the camera touches the body, or an arm intersects the trunk."""
        joints, camera = skeleton.joints, self.get_camera_pose(skeleton)[1]
        trunk = np.linspace(joints["Hips"], joints["Neck"], 6)
        arms = np.concatenate(
            [np.linspace(joints[side + "ForeArm"], joints[side + "Hand"], 4) for side in SIDES]
        )
        return bool(
            np.linalg.norm(trunk[:-1] - camera, axis=1).min() > 0.19
            and np.linalg.norm(arms - camera, axis=1).min() > 0.1
            and np.linalg.norm(arms[:, None] - trunk, axis=2).min() > 0.125
        )


def sample_mount(rng: Generator) -> Mount:
    """Mounts range from xR-EgoPose's, close under the headset, to a boom on a cap."""
    if rng.random() < 0.4:
        forward, up, tilt = rng.normal([Mount.forward, Mount.up, Mount.tilt], [0.012, 0.012, 4])
    else:
        forward, up, tilt = rng.uniform([0.15, 0.02, -10], [0.29, 0.16, 28])
    return Mount(forward, up, rng.normal(0, 0.01), tilt, rng.normal(0, 3), rng.normal(0, 3))


def sample_lens(rng: Generator, side: int) -> Lens:
    """Lenses span 160 to 200 degrees, with the circle often cropped at the top and bottom."""
    height = side if rng.random() < 0.5 else 16 * round(side * rng.uniform(0.74, 0.92) / 16)
    centre = rng.normal([side / 2, height / 2], side / 80)
    fov, k1 = rng.uniform(160, 200), rng.uniform(-0.07, 0.01)
    return Lens.create_ideal((side, height), fov, side / 2, (centre[0], centre[1]), k1)


class Renderer:
    def __init__(self) -> None:
        self._rasterizer = Rasterizer(get_topology().faces)

    def randomize_textures(self, rng: Generator) -> "Renderer":
        self._rasterizer.use_textures(create_texture_bank(rng))
        return self

    def render_frame(
        self,
        config: SceneConfig,
        skeleton: Skeleton,
        lens: Lens,
        rng: Generator,
        empty: bool = False,
    ) -> RenderedFrame:
        wearer = _pose_outfit(config, skeleton)
        floor = float(wearer.vertices[:, 1].min())
        origin = skeleton.joints["Hips"] * [1, 0, 1] + [0, floor, 0]
        room = [item.transform(np.eye(3), origin) for item in config.room]
        config = replace(config, room=room + scene_objects.sample_seat(rng, skeleton, floor))
        return self._render(config, skeleton, None if empty else wearer, lens, rng, -origin)

    def render_sequence(
        self,
        config: SceneConfig,
        skeletons: list[Skeleton],
        travel: Array,
        lens: Lens,
        rng: Generator,
    ) -> Iterator[RenderedFrame]:
        for skeleton, offset in zip(skeletons, travel, strict=True):
            shifted = replace(
                config, room=[item.transform(np.eye(3), -offset) for item in config.room]
            )
            yield self._render(shifted, skeleton, _pose_outfit(config, skeleton), lens, rng, offset)

    def _render(
        self,
        config: SceneConfig,
        skeleton: Skeleton,
        wearer: Outfit | None,
        lens: Lens,
        rng: Generator,
        to_world: Array,
    ) -> RenderedFrame:
        """Draw in the skeleton's own space, which `to_world` shifts into the room's."""
        axes, position = config.get_camera_pose(skeleton)
        carried = [
            item.transform(skeleton.axes[rig.BONE[bone]], skeleton.joints[bone])
            for bone, item in config.accessories
            if wearer
        ]
        scene = Scene(
            config.room + carried, config.lighting, axes, position, wearer, config.body.vertices
        )
        image, depth, mask = self._rasterizer.draw(scene, lens)
        inside = get_circle_maps(lens)[0]
        points = (np.array([skeleton.joints[name] for name in POINTS]) - position) @ axes
        return RenderedFrame(
            config.sensor.apply_effects(image, lens, rng),
            np.maximum(depth, 1) * inside,
            mask * inside,
            points if wearer else None,
            axes,
            position + to_world,
        )


def _pose_outfit(config: SceneConfig, skeleton: Skeleton) -> Outfit:
    outfit = config.outfit
    vertices, normals = skeleton.apply_skinning(
        get_topology().weights, outfit.vertices, outfit.normals
    )
    return replace(outfit, vertices=vertices, normals=normals)
