"""Finds the joint of a BVH skeleton that drives each bone of our rig."""

import math
import re

from edge.common.errors import UserError
from edge.geometry.skeleton import SIDES
from edge.renderer import rig
from edge.renderer.bvh import BvhMotion

JOINT_NAMES_FILE = "joint-names.json"

# Only joints whose names mean the same in every scheme are listed. "Shoulder" and "Hip" do not, so
# those joints are found through the hierarchy.
_SYNONYMS = {
    "ForeArm": ("forearm", "lowerarm", "lowarm", "elbow", "radius", "forearmbend"),
    "Hand": ("hand", "wrist"),
    "Leg": ("knee", "lowerleg", "lowleg", "shin", "calf", "tibia", "leg"),
    "Foot": ("ankle", "foot"),
}
_PREFIX = r"(?:bip\d*|ccbase|def|jbipc?|mixamorig\d*|character\d*)?"


def map_joints(motion: BvhMotion, given: dict[str, str]) -> dict[str, str]:
    """Return the file's joint for each of `rig.NAMES`. `given` states some, for any file."""
    names = {bone: joint for bone, joint in given.items() if joint in motion.parents}
    words = {re.sub(r"[^a-z0-9]", "", joint.lower()): joint for joint in motion.parents}

    def find_joint(bone: str, patterns: list[str]) -> str:
        matches = (
            j for p in patterns for word, j in words.items() if re.fullmatch(_PREFIX + p, word)
        )
        if not (joint := names.get(bone) or next(matches, None)):
            raise UserError(f"no joint is recognized as {bone}. Name it in {JOINT_NAMES_FILE}")
        return names.setdefault(bone, joint)

    def find_parent(bone: str, child: str) -> str:
        ancestors = motion.list_ancestors(child)[:-1]
        candidates = [joint for joint in ancestors if not re.search("twist|roll", joint, re.I)]
        return names.setdefault(bone, candidates[-1] if candidates else child)

    for side in SIDES:
        marker = f"(?:{side.lower()}|{side[0].lower()})"
        for part, synonyms in _SYNONYMS.items():
            find_joint(side + part, [f"(?:{marker}{word}|{word}{marker})" for word in synonyms])
        find_parent(side + "Shoulder", find_parent(side + "Arm", names[side + "ForeArm"]))
        find_parent(side + "UpLeg", names[side + "Leg"])
        foot = names[side + "Foot"]
        names.setdefault(
            side + "ToeBase", next((j for j, p in motion.parents.items() if p == foot), foot)
        )
    find_parent("Neck", find_joint("Head", ["head"]))

    hips, chest = (
        [
            a
            for a, b in zip(*(motion.list_ancestors(names[s + part]) for s in SIDES), strict=False)
            if a == b
        ]
        for part in ("UpLeg", "Arm")
    )
    names.setdefault("Hips", hips[-1])
    spine = [joint for joint in chest if joint not in hips] or [names["Hips"]]
    for index, bone in enumerate(("Spine", "Spine1", "Spine2"), 1):
        names.setdefault(bone, spine[math.ceil(len(spine) * index / 3) - 1])
    return {bone: names[bone] for bone in rig.NAMES}
