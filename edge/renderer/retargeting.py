"""Transfers BVH motion to our rig, whatever the file's up axis and rest pose."""

import numpy as np
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.skeleton import SIDES
from edge.renderer import rig
from edge.renderer.bvh import BvhMotion

Joints = dict[str, Array]

_AXIS_ROTATIONS = Rotation.create_group("O").as_matrix().round()  # all 24 that permute the axes
_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def retarget_motion(motion: BvhMotion, names: dict[str, str]) -> tuple[Array, Array]:
    """Return (frames, 22, 3, 3) postures, and the root's positions in leg lengths, with y up."""
    rest, posed = (
        {bone: positions[joint] for bone, joint in names.items()}
        for positions in (motion.compute_positions(at_rest=True), motion.compute_positions())
    )
    rotations = np.stack([motion.rotations[joint] for joint in names.values()], axis=1)
    _check_proportions(rest)
    if _is_standing(rest):
        axes = _get_body_axes(rest)
        to_rig = _AXIS_ROTATIONS[np.einsum("kij,ij->k", _AXIS_ROTATIONS, axes).argmax()]
    else:
        # Some rigs lay every bone along one axis at rest. The most upright frame then stands in.
        legs = sum(posed[side + "UpLeg"] - posed[side + "Foot"] for side in SIDES)
        index = (legs * _get_up(posed)).sum(axis=1).argmax()
        rest = {bone: positions[index] for bone, positions in posed.items()}
        rotations = rotations @ rotations[index].swapaxes(-1, -2)
        to_rig = _get_body_axes(rest)
    rest = {bone: to_rig @ position for bone, position in rest.items()}
    leg_length = float(np.linalg.norm(rest["LeftFoot"] - rest["LeftUpLeg"]))
    travel = motion.root_positions / leg_length
    to_y_up = _find_world_rotation({b: p / leg_length + travel for b, p in posed.items()}, to_rig)
    world = to_y_up @ rotations @ to_rig.T @ rig.compute_rest_alignment(rest).swapaxes(-1, -2)
    postures = rig.to_local(world).astype(np.float32)
    _check_postures(postures)
    return postures, travel @ to_y_up.T


def _normalize(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def _get_up(joints: Joints) -> Array:
    return _normalize(joints["Head"] - (joints["LeftUpLeg"] + joints["RightUpLeg"]) / 2)


def _get_body_axes(joints: Joints) -> Array:
    """Return the rows left, up and forward."""
    up = _get_up(joints)
    forward = _normalize(np.cross(joints["LeftUpLeg"] - joints["RightUpLeg"], up))
    return np.stack([np.cross(up, forward), up, forward])


def _is_standing(joints: Joints) -> bool:
    up = _get_up(joints)
    legs = [_normalize(joints[side + "UpLeg"] - joints[side + "Foot"]) for side in SIDES]
    arms = _normalize(joints["LeftArm"] - joints["RightArm"])
    return bool(min(up @ leg for leg in legs) > 0.8 and arms @ _get_body_axes(joints)[0] > 0.8)


def _find_world_rotation(posed: Joints, to_rig: Array) -> Array:
    """Return the rotation to a y-up world, given joint positions in leg lengths.

    A file's rest pose and its motion can have different up axes, so the motion decides if it can.
    """
    up = np.median(_get_up(posed), axis=0)
    foot_z = np.minimum(posed["LeftFoot"], posed["RightFoot"])[:, 2]
    is_standing_on_z = up[2] > 0.8 and abs(np.median(foot_z)) < 0.3
    could_be_lying = to_rig[1, 1] > 0.9 and 0.1 < np.median(posed["Hips"][:, 1]) < 0.8
    if is_standing_on_z and not could_be_lying:
        return _Z_UP_TO_Y_UP
    return np.eye(3) if up[1] > 0.5 or to_rig[1, 1] > 0.9 else to_rig


def _check_proportions(rest: Joints) -> None:
    def get_length(parent: str, child: str) -> float:
        return float(np.linalg.norm(rest[child] - rest[parent]))

    for side in SIDES:
        for parts in (("UpLeg", "Leg", "Foot"), ("Arm", "ForeArm", "Hand")):
            top, middle, end = (side + part for part in parts)
            upper, lower = get_length(top, middle), get_length(middle, end)
            if not 0 < upper / 3 < lower < 2 * upper:
                raise UserError(
                    f"the body is not plausible: the bones from {top} to {end} are {upper:.3g} and "
                    f"{lower:.3g} long. Check which joints they are"
                )


def _check_postures(postures: Array) -> None:
    """Swapped sides or a misread rest pose show as joints that bend impossibly in most frames."""
    for bone in ("Spine", "Spine1", "Spine2", "Neck", "Head"):
        if np.median(postures[:, rig.BONE[bone], 1, 1]) < 0.3:
            raise UserError(f"the body is not plausible: {bone} is bent by over 70 degrees")
    for side in SIDES:
        sideways, _, forward = (postures[:, rig.BONE[side + "Leg"]] @ [0, -1, 0]).T
        if np.median(forward) > 0.35 or np.median(abs(sideways)) > 0.6:
            raise UserError(
                f"the body is not plausible: the {side.lower()} knee bends forwards or sideways. "
                "Check the rest pose, and that left and right are not swapped"
            )
