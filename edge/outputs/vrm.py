"""Reads an avatar's skeleton from a VRM file, which is binary glTF."""

import json
import struct
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.geometry.rotations import Vector
from edge.tracking.bones import BONE_NAMES


def read_vrm_offsets(path: Path) -> list[Vector]:
    """Return each of `BONE_NAMES`' rest position in its parent, as Unity imports it."""
    try:
        with path.open("rb") as file:
            magic, length, kind = struct.unpack("<4s8xI4s", file.read(20))
            if (magic, kind) != (b"glTF", b"JSON") or length > path.stat().st_size:
                raise ValueError
            document = json.loads(file.read(length))
        extensions = document["extensions"]
        if "VRMC_vrm" in extensions:  # Unity flips x for version 1, and z for version 0
            bones, signs = extensions["VRMC_vrm"]["humanoid"]["humanBones"], Vector(-1, 1, 1)
        else:
            bones = {bone["bone"]: bone for bone in extensions["VRM"]["humanoid"]["humanBones"]}
            signs = Vector(1, 1, -1)
        # Toes and the neck are optional, and a receiver ignores a bone that its avatar lacks.
        keys = [name[0].lower() + name[1:] for name in BONE_NAMES]
        nodes: list[Any] = [
            document["nodes"][bones[key]["node"]] if key in bones else {} for key in keys
        ]
        offsets = [Vector(*node.get("translation", (0, 0, 0))) * signs for node in nodes]
        if not offsets[0].y > 0:
            raise UserError(f"{path} has no hips above its root, so its height is unknown.")
    except (ValueError, LookupError, TypeError, struct.error, RecursionError):
        raise UserError(f"{path} is not a VRM avatar.") from None
    return offsets
