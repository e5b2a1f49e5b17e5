"""The network's estimate for one frame."""

from dataclasses import dataclass

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.engine.base import NamedArrays
from edge.geometry.lens import rescale_pixels
from edge.geometry.remap import RemapTable
from edge.geometry.skeleton import NECK, PRESENCE_THRESHOLD


@dataclass(frozen=True, eq=False)
class Pose:
    """Metres, in the camera frame rotated face up: x right, y down, z along the optical axis.

    Rows follow `edge.JOINTS`. A field that the network does not estimate is None, and with nobody
    in view so is every field but `tracked`.
    """

    tracked: bool | None
    joints: Array | None = None  # (16, 3); relative to Neck if `neck` is None
    neck: Array | None = None  # (3,)
    pixels: Array | None = None  # (16, 2), in the source image
    confidence: Array | None = None  # (16,), from 0 to 1
    neck_pixel: Array | None = None  # (2,)

    @property
    def points(self) -> Array:
        """(17, 3): the joints, then Neck."""
        if self.joints is None:
            raise UserError("This pose has no points, because nobody is in view. Check `joints`.")
        return np.vstack([self.joints, np.zeros(3) if self.neck is None else self.neck])


UNTRACKED_POSE = Pose(tracked=False)


def get_presence(outputs: NamedArrays) -> float:
    """A network without a presence output is taken to see a body in every frame."""
    return float(outputs["presence"][0]) if "presence" in outputs else 1.0


def decode_pose(
    outputs: NamedArrays, table: RemapTable, has_neck: bool, downscale_factor: int = 1
) -> Pose:
    points = outputs["points"]
    if not get_presence(outputs) >= PRESENCE_THRESHOLD or not np.isfinite(points).all():
        return UNTRACKED_POSE
    tracked = True if "presence" in outputs else None
    confidence = outputs["confidence"][:NECK] if "confidence" in outputs else None
    if not has_neck:
        return Pose(tracked, points[:NECK], confidence=confidence)
    pixels = rescale_pixels(table.project_to_source(points), downscale_factor)
    return Pose(tracked, points[:NECK], points[NECK], pixels[:NECK], confidence, pixels[NECK])
