"""Postures for training: motion capture, widened by mixing and by generated limbs.

Captured motion has little of what headset users do most (standing, sitting, holding controllers),
so those are generated, within joint limits.
"""

from collections import Counter

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.geometry.skeleton import SIDES
from edge.renderer import rig
from edge.renderer.motion import Clip
from edge.renderer.rig import ARM, BONE, LEG, compose_rotation

# Degrees. Shoulder: raised forward, raised sideways, turned inward, swung across. Then the elbow.
_ARMS = {
    "hanging": (0.24, [(-20, 20), (4, 22), (-10, 50), (0, 0), (3, 40)]),
    "controllers": (0.30, [(-20, 50), (5, 35), (-20, 55), (-10, 10), (45, 125)]),
    "reaching": (0.16, [(35, 115), (0, 25), (0, 70), (-25, 70), (0, 70)]),
    "near the lens": (0.08, [(25, 85), (5, 40), (20, 70), (-20, 10), (80, 140)]),
    "anywhere": (0.22, [(-45, 130), (0, 100), (-50, 80), (-20, 30), (0, 140)]),
}
# Degrees from hanging straight down: thigh forward, sideways, turned out. Then the knee.
_LEGS = {
    "standing": [(-6, 14), (-2, 11), (-5, 25), (0, 16)],
    "wide": [(-10, 35), (6, 28), (0, 35), (0, 45)],
    "ahead": [(5, 42), (-4, 12), (-5, 20), (0, 45)],
    "behind": [(-28, 8), (-3, 10), (-5, 15), (3, 65)],
    "lifted": [(-25, 105), (-10, 50), (-20, 40), (0, 120)],
    "sitting": [(65, 98), (-4, 16), (-22, 22), (25, 120)],
    "crouching": [(30, 100), (0, 18), (-28, 10), (50, 140)],
    "kneeling": [(-10, 25), (0, 12), (-5, 10), (85, 125)],
    "crossing": [(-25, 35), (-22, 0), (-5, 45), (0, 50)],
    "kicking": [(35, 125), (-12, 55), (-15, 45), (0, 45)],
    "side kick": [(-35, 45), (45, 105), (-15, 60), (0, 50)],
    "squatting": [(80, 115), (0, 45), (-5, 35), (95, 145)],
    "lunging": [(40, 90), (-4, 30), (-5, 35), (50, 110)],
    "trailing": [(-45, -5), (-4, 45), (-5, 40), (0, 45)],
    "cross-legged": [(70, 105), (15, 45), (35, 75), (100, 145)],
}
# The probability, the two legs, and how far the trunk leans forward.
_STANCES = (
    (0.18, "standing", "standing", (-5, 10)),
    (0.04, "standing", "standing", (30, 115)),
    (0.08, "wide", "wide", (-5, 30)),
    (0.02, "wide", "wide", (30, 115)),
    (0.14, "ahead", "behind", (-4, 15)),
    (0.04, "standing", "crossing", (-5, 15)),
    (0.10, "standing", "lifted", (-12, 25)),
    (0.06, "standing", "kicking", (-20, 25)),
    (0.02, "standing", "side kick", (-10, 50)),
    (0.05, "lunging", "trailing", (-5, 55)),
    (0.02, "lunging", "wide", (40, 100)),
    (0.02, "squatting", "squatting", (20, 70)),
    (0.11, "sitting", "sitting", (-25, 25)),
    (0.01, "cross-legged", "cross-legged", (-10, 30)),
    (0.09, "crouching", "crouching", (10, 60)),
    (0.02, "sitting", "kneeling", (-5, 25)),
)


class PostureSampler:
    def __init__(self, clips: list[Clip]) -> None:
        self._clips = clips
        # By duration, two subjects can hold half of a collection. Square roots even that out.
        per_subject = Counter(clip.subject for clip in clips)
        weights = np.sqrt([len(clip.postures) / per_subject[clip.subject] for clip in clips])
        self._probabilities = weights / weights.sum()

    def sample_captured(self, rng: Generator) -> Array:
        """Return one frame of motion capture, unedited."""
        clip = self._clips[rng.choice(len(self._clips), p=self._probabilities)]
        return np.array(clip.postures[rng.integers(len(clip.postures))], float)

    def sample_augmented(self, rng: Generator) -> Array:
        generated = not self._clips or rng.random() < 0.36
        posture = _sample_stance(rng) if generated else self._sample_blended(rng)
        if generated or rng.random() < 0.4:
            self.replace_arms(posture, rng)
        if generated or rng.random() < 0.45:
            _randomize_head(posture, rng)
        jitter = np.radians(rng.normal(0, rng.uniform(0, 4), (len(posture), 3)))
        posture = posture @ Rotation.from_rotvec(jitter).as_matrix()
        return rig.mirror_posture(posture) if rng.random() < 0.5 else posture

    def _sample_blended(self, rng: Generator) -> Array:
        """Return a captured frame, often interpolated towards another or with one of its legs."""
        posture, other = self.sample_captured(rng), self.sample_captured(rng)
        if rng.random() < 0.5:
            other = rig.mirror_posture(other)
        if rng.random() < 0.12:
            leg = LEG[SIDES[rng.integers(2)]]
            posture[leg] = other[leg]
        elif rng.random() < 0.75:
            # A negative fraction extrapolates. The hips keep their world rotation.
            rotation_vector = Rotation.from_matrix(
                posture[1:].swapaxes(1, 2) @ other[1:]
            ).as_rotvec()
            part = Rotation.from_rotvec(rotation_vector * rng.uniform(-0.15, 0.45))
            posture[1:] = posture[1:] @ part.as_matrix()
        return posture

    def replace_arms(self, posture: Array, rng: Generator) -> None:
        probabilities, ranges = zip(*_ARMS.values(), strict=True)
        limits = ranges[rng.choice(len(probabilities), p=probabilities)]
        use_captured = self._clips and rng.random() < 0.3
        for side in SIDES:
            if use_captured:
                posture[ARM[side]] = self.sample_captured(rng)[ARM[side]]
                continue
            if rng.random() < 0.35:
                limits = ranges[rng.choice(len(probabilities), p=probabilities)]
            arm = _create_left_arm(rng, *_sample_angles(rng, limits))
            posture[ARM[side]] = arm if side == "Left" else rig.mirror_rotations(arm)


def _sample_angles(rng: Generator, limits: list[tuple[int, int]]) -> Array:
    return np.asarray(rng.uniform(*np.transpose(limits)))


def _create_left_arm(rng: Generator, *angles: float) -> Array:
    forward, sideways, inward, across, elbow = angles
    shrug = compose_rotation(
        "zy", max(forward, sideways, 0) * 0.12 + rng.normal(0, 4), rng.normal(-3, 6)
    )
    shoulder = compose_rotation("yxz", across, -forward, sideways) @ compose_rotation(
        "yz", -inward, -90
    )
    twist = rng.uniform(-45, 35)
    wrist = compose_rotation("xyz", twist, rng.normal(0, 10), rng.normal(0, 18))
    return np.stack([shrug, shrug.T @ shoulder, compose_rotation("yx", -elbow, twist), wrist])


def _sample_stance(rng: Generator) -> Array:
    _, left, right, lean = _STANCES[rng.choice(len(_STANCES), p=[s[0] for s in _STANCES])]
    posture = rig.create_rest_posture()
    bend = rng.uniform(*lean) + (rng.uniform(0, 30) if rng.random() < 0.1 else 0)
    at_hips, sway = rng.uniform(0.3, 0.7), 2.5 if rng.random() < 0.2 else 1
    posture[BONE["Hips"]] = compose_rotation(
        "xzy", bend * at_hips, *rng.normal(0, [3 * sway, 6 * sway])
    )
    twist, tilt = rng.normal(0, [4 * sway, 2 * sway])
    spine = compose_rotation("yxz", twist, bend * (1 - at_hips) / 3, tilt)
    posture[BONE["Spine"] : BONE["Neck"]] = spine

    angles = _sample_angles(rng, _LEGS[left])
    for side, kind in zip(SIDES, (left, right), strict=True):
        symmetry = rng.uniform(0.4, 1) if left == right else 0
        forward, sideways, outward, knee = symmetry * angles + (1 - symmetry) * _sample_angles(
            rng, _LEGS[kind]
        )
        if kind == "crouching":
            knee = forward + rng.uniform(15, 42)  # keeps the feet under the body
        thigh = compose_rotation("xzy", -forward, sideways, outward)
        if kind in ("sitting", "crouching"):
            thigh = compose_rotation("yxz", sideways - outward / 2, -forward, sideways / 3)
        is_airborne = kind in ("lifted", "kicking", "side kick", "cross-legged")
        level = rng.uniform(-10, 45) if is_airborne else np.clip(forward - knee, -35, 35)
        leg = np.stack(
            [
                thigh,
                compose_rotation("x", knee),
                compose_rotation("x", level + rng.normal(0, 5)),
                np.eye(3),
            ]
        )
        posture[LEG[side]] = leg if side == "Left" else rig.mirror_rotations(leg)
        posture[LEG[side][0]] = posture[BONE["Hips"]].T @ posture[LEG[side][0]]
    return posture


def _randomize_head(posture: Array, rng: Generator) -> None:
    yaw = np.clip(rng.normal(0, 38 if rng.random() < 0.35 else 13), -75, 75)
    pitch = np.clip(rng.normal(3, 17), -45, 45)
    posture[[BONE["Neck"], BONE["Head"]]] = compose_rotation(
        "yxz", yaw / 2, pitch / 2, rng.normal(0, 4)
    )
