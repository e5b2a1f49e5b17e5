"""Clothes: regions of the body that are smoothed, inflated and given their own material."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.renderer.body import Body, get_topology
from edge.renderer.materials import sample_colour, sample_material, sample_skin_tone


@dataclass(frozen=True, eq=False)
class Outfit:
    vertices: Array
    normals: Array
    # (vertices, 4) for bottoms, top, shoes and hair: positive where the garment covers. The
    # shader thresholds it for each pixel, so hems are sharp however coarse the mesh is.
    cover: Array
    materials: Array  # (5, 8): skin, then the garments


class ClothingGenerator:
    """Generates outfits for one body."""

    def __init__(self, body: Body) -> None:
        self._body = body
        mesh, joints = get_topology(), body.joints
        self._arm = mesh.get_weight_of("Arm", "Hand")
        self._head = mesh.get_weight_of("Head")
        # The body is symmetric, so the left side's joints serve for both.
        folded = np.column_stack([abs(body.vertices[:, 0]), body.vertices[:, 1:]])
        arm = joints["LeftHand"] - joints["LeftArm"]
        self._along_arm = (folded - joints["LeftArm"]) @ arm / np.linalg.norm(arm)
        self._arm_length = float(np.linalg.norm(arm))
        self._from_neck = np.linalg.norm((folded - joints["Neck"]) * [1, 1, 0.8], axis=1)

    def sample_outfit(self, rng: Generator, background_colour: Array | None = None) -> Outfit:
        """With a `background_colour`, the top has low contrast against it."""
        body, joints = self._body, self._body.joints
        height, ahead = body.vertices[:, 1], body.vertices[:, 2]
        hip, ankle, chin = joints["LeftUpLeg"][1], joints["LeftFoot"][1], joints["Head"][1]
        off_arms = 0.5 - self._arm

        sleeve = self._arm_length * rng.choice([-0.06, 0.25, 0.35, 0.45, 0.7, 0.96, 1, 1.02])
        hem = np.where(off_arms > 0, height - hip - rng.uniform(-0.07, 0.12), 1)
        collar = np.minimum(self._from_neck - rng.uniform(0.06, 0.125), chin + 0.01 - height)
        sleeves = np.where(self._arm > 0.2, sleeve - self._along_arm, 0.05)
        top = np.minimum.reduce([hem, collar, sleeves, 0.4 - self._head])
        if rng.random() < 0.03:
            top[:] = -1
        cuff = ankle + (hip - ankle) * rng.choice([0.02, 0.02, 0.04, 0.06, 0.3, 0.55, 0.7, 0.82])
        bottoms = np.minimum.reduce([height - cuff, hip + 0.14 - height, off_arms])
        shoes = ankle + rng.choice([-1, 0, 0.02, 0.03, 0.05, 0.2]) - height
        hairline = joints["Head"][2] + rng.uniform(0.0, 0.06) - ahead
        beard = chin + (0.01 if rng.random() < 0.15 else -1) - height
        hair = np.minimum(self._head - 0.5, np.maximum(hairline, beard))
        cover = np.stack([bottoms, top, shoes, hair], axis=1).astype(np.float32)

        looseness = rng.uniform([0.004, 0.005, 0.006, 0.003], [0.026, 0.034, 0.016, 0.012])
        worn = np.clip(cover / 0.012 + 0.5, 0, 1)
        cloth = worn[:, :3].max(axis=1, keepdims=True)
        # Sleeves taper towards the wrist, and tops lie close on the shoulders.
        taper = np.clip(1.1 - self._arm * self._along_arm, 0.5, 1)
        taper *= np.clip(self._from_neck / 0.3, 0.3, 1)
        thickness = ((worn * looseness).max(axis=1) * taper)[:, None]
        draped, draped_normals = body.draped
        normals = body.normals + cloth * (draped_normals - body.normals)
        sunk = np.maximum(((body.vertices - draped) * normals).sum(axis=1, keepdims=True), 0)
        lift = thickness + cloth * get_topology().smooth.dot(sunk)
        vertices = body.vertices + cloth * (draped - body.vertices) + normals * lift
        return Outfit(
            vertices.astype(np.float32),
            normals.astype(np.float32),
            cover,
            _sample_fabrics(rng, background_colour),
        )


def _sample_fabrics(rng: Generator, background_colour: Array | None) -> Array:
    top = (
        sample_colour(rng)
        if background_colour is None
        else np.clip(background_colour * rng.uniform(0.8, 1.2), 0, 1)
    )
    denim = np.array([0.16, 0.22, 0.34]) * rng.uniform(0.4, 1.8)
    bottoms = (top, denim, sample_colour(rng), sample_colour(rng))[rng.integers(4)]
    return np.stack([
        sample_material(rng, sample_skin_tone(rng), 0, 0.5),
        sample_material(rng, bottoms, 0.15, 0.3),
        sample_material(rng, top, 0.5, 0.35),
        sample_material(rng, bottoms if rng.random() < 0.2 else sample_colour(rng), 0.4, 0.2),
        sample_material(rng, sample_skin_tone(rng) * rng.uniform(0.1, 0.6), 0, 0.05),
    ])  # fmt: skip
