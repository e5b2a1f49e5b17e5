"""Adult bodies from `anny`, with joints where xR-EgoPose's rig has them, and their skinning."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse

from edge.common.arrays import Array
from edge.geometry.skeleton import SIDES
from edge.renderer import rig

_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)
_CELL = 0.022  # metres


@cache
def load_anny() -> Any:
    import anny

    return anny.Anny(rig="mixamo", phenotypes="all", skinning_method="lbs").float()


@dataclass(frozen=True, eq=False)
class Topology:
    """What all bodies share."""

    kept: Array  # which of anny's vertices these are
    faces: Array
    bones: list[str]
    parents: list[int]
    weights: Array  # (vertices, bones)
    corners: Any  # sparse (vertices, faces)
    smooth: Any  # sparse (vertices, vertices): the mean of each vertex's neighbours

    def get_weight_of(self, *parts: str) -> Array:
        """Return each vertex's weight for the bones whose names contain any of `parts`."""
        chosen = [any(part in bone for part in parts) for bone in self.bones]
        return np.asarray(self.weights @ np.array(chosen, np.float32))


@cache
def get_topology() -> Topology:
    model = load_anny()
    indices = model.vertex_bone_indices.numpy()
    weights = np.zeros((len(indices), model.bone_count), np.float32)
    np.add.at(weights, (np.arange(len(indices))[:, None], indices), model.vertex_bone_weights)
    kept, faces = _decimate_mesh(model, weights)
    weights = weights[kept]
    owners = np.repeat(np.arange(len(faces)), 3)
    corners = sparse.csr_matrix((np.ones(faces.size, np.float32), (faces.ravel(), owners)))
    neighbours = corners @ corners.T
    smooth = sparse.csr_matrix(neighbours.multiply(1 / neighbours.sum(axis=1)))
    bones = [label.removeprefix("mixamorig:") for label in model.bone_labels]
    return Topology(kept, faces, bones, list(model.bone_parents), weights, corners, smooth)


def _decimate_mesh(model: Any, weights: Array) -> tuple[Array, Array]:
    """Merge vertices that share a cell and a bone. Triangles under a pixel only cost time."""
    with torch.no_grad():
        vertices = model(phenotype_kwargs={"age": 0.8})["rest_vertices"][0].numpy()
    cells = np.column_stack([np.round(vertices / _CELL), weights.argmax(axis=1)])
    _, kept, merged = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    faces = merged.ravel()[model.faces.numpy()]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    used, faces = np.unique(faces, return_inverse=True)
    return kept[used], faces.reshape(-1, 3).astype(np.int32)


def compute_vertex_normals(vertices: Array) -> Array:
    a, b, c = vertices[get_topology().faces.T]
    normals = get_topology().corners @ np.cross(b - a, c - a)
    return np.asarray(normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12))


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A posed body: world positions by joint name, and each bone's motion from rest."""

    joints: dict[str, Array]
    axes: Array  # (22, 3, 3) world rotations of our rig's bones
    transforms: Array  # (bones, 3, 4)

    def apply_skinning(
        self, weights: Array, vertices: Array, normals: Array
    ) -> tuple[Array, Array]:
        blend = (weights @ self.transforms.reshape(-1, 12)).reshape(-1, 3, 4)
        moved = np.einsum("vij,vj->vi", blend[..., :3], vertices) + blend[..., 3]
        return moved, np.einsum("vij,vj->vi", blend[..., :3], normals)


@dataclass(frozen=True, eq=False)
class Body:
    vertices: Array
    joints: dict[str, Array]

    @classmethod
    def sample(cls, rng: Generator) -> "Body":
        model = load_anny()
        shape = {label: rng.beta(1.5, 1.5) for label in model.phenotype_labels}
        shape |= {"gender": rng.beta(0.4, 0.4), "age": rng.uniform(0.67, 1), "weight": rng.random()}
        shape["height"] = rng.uniform(0.25, 0.5)
        with torch.no_grad():
            output = model(phenotype_kwargs=shape)
        vertices = output["rest_vertices"][0].numpy()[get_topology().kept] @ _Y_UP
        heads = output["rest_bone_heads"][0].numpy() @ _Y_UP
        stature = np.clip(rng.normal(1.78 - 0.13 * shape["gender"], 0.065), 1.5, 1.98)
        scale = np.float32(stature / np.ptp(vertices[:, 1]))
        joints = dict(zip(get_topology().bones, heads * scale, strict=True))
        return cls(vertices * scale, _adjust_to_mixamo(joints))

    @cached_property
    def normals(self) -> Array:
        return compute_vertex_normals(self.vertices)

    @cached_property
    def draped(self) -> tuple[Array, Array]:
        """Vertices and normals with the anatomy smoothed away, as cloth hangs."""
        vertices = self.vertices
        for _ in range(5):
            vertices = get_topology().smooth @ vertices
        return vertices, compute_vertex_normals(vertices)

    @cached_property
    def _straighten(self) -> Array:
        return rig.compute_rest_alignment(self.joints)

    def apply_posture(self, posture: Array, grip: float) -> Skeleton:
        """`grip` curls the fingers, from 0 (open) to 1 (a fist)."""
        mesh, axes = get_topology(), rig.to_world(posture)
        driven = axes @ self._straighten
        transforms = np.zeros((len(mesh.bones), 3, 4), np.float32)
        joints = {}
        for index, (name, parent) in enumerate(zip(mesh.bones, mesh.parents, strict=True)):
            above = transforms[parent] if parent >= 0 else np.eye(3, 4)
            joints[name] = above[:, :3] @ self.joints[name] + above[:, 3]
            if name in rig.BONE:
                rotation = driven[rig.BONE[name]]
            else:
                rotation = above[:, :3] @ self._get_finger_rotation(name, grip)
            transforms[index, :, :3] = rotation
            transforms[index, :, 3] = joints[name] - rotation @ self.joints[name]
        return Skeleton(joints, axes, transforms)

    def _get_finger_rotation(self, finger: str, grip: float) -> Array:
        hand = finger[: finger.index("Hand") + 4]
        knuckles = self.joints[hand + "Pinky1"] - self.joints[hand + "Index1"]
        angle = grip * (0.2 if "Thumb" in finger else 1.2) * (1 if "Left" in hand else -1)
        return cv2.Rodrigues(knuckles * angle / np.linalg.norm(knuckles))[0]


def _adjust_to_mixamo(joints: dict[str, Array]) -> dict[str, Array]:
    """Anny's hips are wider than xR-EgoPose's, its neck shorter and its spine further back."""
    joints["Neck"] = joints["Neck"] - [0, 0.02, 0]
    for name, height in (("Spine", 0.2), ("Spine1", 0.43), ("Spine2", 0.7)):
        joints[name] = joints["Hips"] + height * (joints["Neck"] - joints["Hips"]) - [0, 0, 0.012]
    for side in SIDES:
        joints[side + "UpLeg"] = joints[side + "UpLeg"] * [0.78, 1, 1]
    return joints
