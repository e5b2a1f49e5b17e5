"""Simple movements whose every frame is known, for testing the path from camera to avatar."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.geometry.mount import Mount
from edge.renderer import rig
from edge.renderer.body import Body
from edge.renderer.clothing import ClothingGenerator
from edge.renderer.motion import Clip
from edge.renderer.renderer import SceneConfig
from edge.renderer.rig import ARM, BONE, LEG, compose_rotation
from edge.renderer.sensor import Sensor


def _create_standing_posture() -> Array:
    posture = rig.create_rest_posture()
    arm = np.stack([np.eye(3), compose_rotation("z", -72), compose_rotation("y", -35), np.eye(3)])
    leg = np.stack([compose_rotation("xz", -6, 6), compose_rotation("x", 6), np.eye(3), np.eye(3)])
    posture[ARM["Left"]], posture[ARM["Right"]] = arm, rig.mirror_rotations(arm)
    posture[LEG["Left"]], posture[LEG["Right"]] = leg, rig.mirror_rotations(leg)
    return posture


def _nod_head(posture: Array, amount: float) -> None:
    posture[[BONE["Neck"], BONE["Head"]]] = compose_rotation("x", 15 * amount - 7.5)


def _raise_left_foot(posture: Array, amount: float) -> None:
    posture[LEG["Left"][:2]] = (
        compose_rotation("xz", -6 - 74 * amount, 6),
        compose_rotation("x", 6 + 64 * amount),
    )


def _step_left_forward(posture: Array, amount: float) -> None:
    posture[LEG["Left"][0]] = compose_rotation("xz", -6 - 28 * amount, 6)


MOVEMENTS: dict[str, Callable[[Array, float], None]] = {
    "still": lambda posture, amount: None,
    "nod": _nod_head,
    "raise": _raise_left_foot,
    "step": _step_left_forward,
}


def create_scripted_clip(movement: str, seconds: float, frame_rate: float) -> Clip:
    """The clip rests, eases into the movement and holds it, each for a third of the time."""
    progress = np.clip(np.linspace(-1, 2, round(seconds * frame_rate)), 0, 1)
    postures = np.stack([_create_standing_posture() for _ in progress])
    for posture, amount in zip(postures, (1 - np.cos(np.pi * progress)) / 2, strict=True):
        MOVEMENTS[movement](posture, amount)
    return Clip(movement, postures, np.zeros((len(postures), 3)), frame_rate)


def create_calibration_clip(rng: Generator, seconds: float = 10, frame_rate: float = 30) -> Clip:
    """The wearer stands and looks around. The trunk follows the head a little, as real ones do."""
    clip = create_scripted_clip("still", seconds, frame_rate)
    amplitudes = rng.uniform([25, 12, 3], [50, 28, 10])
    phases = 2 * np.pi * (np.outer(clip.times, rng.uniform(0.15, 0.45, 3)) + rng.random(3))
    for posture, angles in zip(clip.postures, amplitudes * np.sin(phases), strict=True):
        posture[[BONE["Neck"], BONE["Head"]]] = compose_rotation("yxz", *0.42 * angles)
        posture[BONE["Spine"] : BONE["Neck"]] = compose_rotation("yxz", *0.05 * angles)
    return clip


def create_plain_scene(
    rng: Generator, clearance: float = 0.9, mount: Mount | None = None
) -> SceneConfig:
    """Return a random wearer and room, with a slightly noisy sensor."""
    body = Body.sample(rng)
    config = SceneConfig.sample(rng, body, ClothingGenerator(body), mount or Mount(), clearance)
    return replace(config, sensor=Sensor(gain=1.2, noise=3))
