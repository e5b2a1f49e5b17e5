"""Generates what headset users do most and motion capture lacks: standing, sitting, stepping in
place and looking around. Distances are in leg lengths, and angles in degrees.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.geometry.skeleton import SIDES
from edge.renderer import rig
from edge.renderer.motion import Clip
from edge.renderer.postures import PostureSampler
from edge.renderer.rig import ARM, BONE, LEG

FRAME_RATE = 30
_ACTIVITIES = {"standing": 0.2, "stepping": 0.12, "marching": 0.1, "lifting": 0.5, "sitting": 0.08}
_MOBILE_FRACTION = 0.7
_HIP_OFFSETS = np.array([[0.095, -0.03, 0], [-0.095, -0.03, 0]])
_HEAD_BONES = [BONE["Neck"], BONE["Head"]]
_ARM_BONES = ARM["Left"] + ARM["Right"]


def generate_clip(rng: Generator, seconds: float) -> Clip:
    times = np.arange(round(seconds * FRAME_RATE)) / FRAME_RATE
    activity = str(rng.choice(list(_ACTIVITIES), p=list(_ACTIVITIES.values())))
    anchors, lifts = _plan_feet(rng, times, activity)
    # Some wearers keep the trunk still, so that only the image shows what a leg does.
    mobility = rng.uniform(0, 1.5) * (rng.random() < _MOBILE_FRACTION)
    hips, heading, lean = _move_hips(rng, times, anchors, lifts, activity == "sitting", mobility)

    postures = np.tile(rig.create_rest_posture(), (len(times), 1, 1, 1))
    sway = _sample_keyframes(rng, times, lambda: rng.normal(0, [7, 4, 2.5]), 4) * mobility
    trunk = sway + np.outer(lean, [0, 1, 0])
    postures[:, 0] = _to_matrices("YXZ", 0.4 * trunk + np.outer(heading, [1, 0, 0]))
    postures[:, BONE["Spine"] : BONE["Neck"]] = _to_matrices("YXZ", 0.2 * trunk)[:, None]
    for index, side in enumerate(SIDES):
        hip = hips + postures[:, 0] @ _HIP_OFFSETS[index]
        ankle, foot_heading = anchors[:, index, :3] + lifts[:, index], anchors[:, index, 3]
        thigh, knee, foot = _solve_leg(ankle - hip, foot_heading, lifts[:, index, 1])
        postures[:, LEG[side][0]] = postures[:, 0].swapaxes(1, 2) @ thigh
        postures[:, LEG[side][1]], postures[:, LEG[side][2]] = knee, foot
    return move_arms(rng, look_around(rng, Clip(activity, postures, hips, FRAME_RATE)))


def look_around(rng: Generator, clip: Clip) -> Clip:
    """Return the clip with generated head turns in the place of its own."""
    spread = np.array([32, 17, 5]) * rng.choice([0.02, 0.4, 0.8, 1.2])
    centre = np.array([0, rng.normal(2, 7), 0])
    angles = _sample_keyframes(rng, clip.times, lambda: rng.normal(centre, spread), 2.5)
    postures = clip.postures.copy()
    halves = np.clip(angles, [-75, -45, -20], [75, 50, 20]) / 2
    postures[:, _HEAD_BONES] = _to_matrices("YXZ", halves)[:, None]
    return replace(clip, postures=postures)


def move_arms(rng: Generator, clip: Clip) -> Clip:
    """Return the clip with generated arm movements in the place of its own."""
    sampler, posture = PostureSampler([]), rig.create_rest_posture()

    def sample_arms() -> Array:
        sampler.replace_arms(posture, rng)
        return Rotation.from_matrix(posture[_ARM_BONES]).as_rotvec()

    vectors = _sample_keyframes(rng, clip.times, sample_arms, float(rng.choice([1, 4, 12])))
    postures = clip.postures.copy()
    matrices = Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix()
    postures[:, _ARM_BONES] = matrices.reshape(len(postures), -1, 3, 3)
    return replace(clip, postures=postures)


def _to_matrices(axes: str, degrees: Array) -> Array:
    return Rotation.from_euler(axes, degrees.reshape(len(degrees), -1), degrees=True).as_matrix()


def _ease_in(times: Array, start: float, duration: float) -> Array:
    return (1 - np.cos(np.pi * np.clip((times - start) / duration, 0, 1))) / 2


def _sample_keyframes(
    rng: Generator, times: Array, sample: Callable[[], Array], max_hold: float
) -> Array:
    """Hold each sampled value for up to `max_hold` seconds, and ease into the next."""
    values = np.repeat((previous := sample())[None], len(times), axis=0)
    start = rng.uniform(0, max_hold)
    while start < times[-1]:
        duration, following = rng.uniform(0.35, 1.4), sample()
        values += np.multiply.outer(_ease_in(times, start, duration), following - previous)
        start, previous = start + duration + rng.uniform(0, max_hold), following
    return values


def _plan_feet(rng: Generator, times: Array, activity: str) -> tuple[Array, Array]:
    """Return each foot's (x, y, z, heading) on the floor, and its (x, y, z) lift from there."""

    def sample_anchor(side: int, centre: Array, heading: float) -> Array:
        outwards, spread = 1 - 2 * side, 3 if rng.random() < 0.25 else 1
        offset = [outwards * (width + rng.normal(0, 0.02)), 0, rng.normal(0, 0.06 * spread)]
        position = centre + rig.compose_rotation("y", heading) @ offset
        return np.append(position, heading + outwards * rng.uniform(-3, 22))

    width, centre, heading = 0.07 + rng.gamma(2, 0.045), np.zeros(3), 0.0
    anchors = np.tile([sample_anchor(side, centre, 0) for side in (0, 1)], (len(times), 1, 1))
    lifts = np.zeros((len(times), 2, 3))
    start, side = rng.uniform(0, 3), int(rng.integers(2))
    period, march_height = rng.uniform(0.4, 0.9), rng.uniform(0.08, 0.45)
    while activity != "standing" and start < times[-1]:
        duration, hold = rng.uniform(0.3, 0.7), 0.0
        lift, pause = np.array([0, rng.uniform(0.03, 0.12), 0]), rng.uniform(0.5, 4)
        if activity == "marching":
            duration, lift = period, march_height * rng.uniform(0.8, 1.2) * np.array([0, 1, 0.3])
            pause = rng.uniform(1, 4) if rng.random() < 0.1 else 0.08
        elif activity == "lifting" and rng.random() < 0.85:
            lift = rng.uniform([-0.1, 0.05, -0.2], [0.25, 0.55, 0.65]) * [1 - 2 * side, 1, 1]
            lift *= np.array([rng.random() < 0.4, rng.choice([0.25, 1]), 1])
            duration, hold = rng.uniform(0.6, 2.4), rng.uniform(0, 2.5)
            pause /= 2
        else:
            if activity == "stepping":
                pause *= rng.random() < 0.35
                heading += rng.normal(0, 20)
                centre = anchors[-1, :, :3].mean(axis=0) + rng.normal(0, [0.16, 0, 0.2])
            change = sample_anchor(side, centre, heading) - anchors[-1, side]
            anchors[:, side] += np.outer(_ease_in(times, start, duration), change)
        rise, fall = (
            _ease_in(times, t, duration / 2) for t in (start, start + duration / 2 + hold)
        )
        lifts[:, side] += np.outer(rise - fall, rig.compose_rotation("y", heading) @ lift)
        start += duration + hold + pause + 0.05
        side = 1 - side if activity != "lifting" else int(rng.integers(2))
    return anchors, lifts


def _move_hips(
    rng: Generator, times: Array, anchors: Array, lifts: Array, is_seated: bool, mobility: float
) -> tuple[Array, Array, Array]:
    """Return the hips' position and heading, and the trunk's forward lean."""
    if is_seated:
        seat = np.array([0, rng.uniform(0.48, 0.64), -rng.uniform(0.3, 0.7)])
        lean = _sample_keyframes(rng, times, lambda: np.array(rng.uniform(-18, 28)), 8)
        return np.tile(seat, (len(times), 1)), np.zeros(len(times)), lean

    def sample_crouch() -> Array:
        return np.array(rng.uniform(0, 0.5) * (rng.random() < crouch_probability))

    # The weight shifts towards the supporting foot shortly before the other one lifts.
    is_airborne = gaussian_filter1d(np.clip(lifts[..., 1] / 0.03, 0, 1), 5, axis=0)
    weights = 1 - min(mobility, 0.95) * is_airborne[..., None]
    centre = gaussian_filter1d((weights * anchors).sum(axis=1) / weights.sum(axis=1), 4, axis=0)
    sway = _sample_keyframes(rng, times, lambda: rng.normal(0, [0.035, 0, 0.025]), 3)
    crouch_probability = rng.choice([0, 0, 0.4]) * (mobility > 0)
    crouch = _sample_keyframes(rng, times, sample_crouch, 3)
    backwards = -0.4 * crouch[:, None] * _to_matrices("Y", centre[:, 3])[:, :, 2]
    hips = centre[:, :3] + sway * mobility + backwards
    reach = np.linalg.norm(hips[:, None] - anchors[..., :3], axis=2).max(axis=1)
    height = np.sqrt(np.maximum(rng.uniform(0.975, 1) - np.maximum(reach - 0.08, 0) ** 2, 0.3))
    hips[:, 1] = gaussian_filter1d(height, 2) + 0.028 - crouch
    return hips, centre[:, 3], crouch * rng.uniform(50, 130) + rng.normal(1, 3)


def _solve_leg(to_ankle: Array, heading: Array, lift: Array) -> tuple[Array, Array, Array]:
    """Return the thigh's world rotation, and the knee's and the ankle's local ones."""
    distance = np.linalg.norm(to_ankle, axis=1, keepdims=True)
    up, flat_foot = -to_ankle / distance, _to_matrices("Y", heading)
    forward = np.cross(flat_foot[:, :, 0], up)
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    half_bend = np.degrees(np.arccos(np.minimum(distance, 0.999)))
    thigh = np.stack([np.cross(up, forward), up, forward], axis=2) @ _to_matrices("X", -half_bend)
    knee = _to_matrices("X", 2 * half_bend)
    # A foot is flat on the floor, and relaxes to follow the shin as it lifts.
    to_flat = Rotation.from_matrix((thigh @ knee).swapaxes(1, 2) @ flat_foot).as_rotvec()
    ankle = Rotation.from_rotvec(to_flat * np.clip(1 - lift / 0.2, 0.2, 1)[:, None])
    return thigh, knee, ankle.as_matrix()
