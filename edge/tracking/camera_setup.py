"""What the user has stated about the camera, and the detection of what is left open."""

import logging
import math
import re
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.calibration import Calibration
from edge.geometry.circle import TYPICAL_FOV, estimate_lens, find_image_circle, find_stereo_half
from edge.geometry.lens import UNKNOWN_SIZE, Lens, rescale_pixels
from edge.geometry.lens_file import fit_lens, has_same_aspect_ratio, read_lens
from edge.geometry.mount import Mount
from edge.geometry.remap import ROTATIONS, RemapTable, get_remap_table
from edge.imaging.frame import Frame
from edge.imaging.image_file import check_image_size

logger = logging.getLogger(__name__)

Rectangle = tuple[int, int, int, int]  # x, y, width, height
# The fractions of the image that each named crop covers
_NAMED_CROPS = {
    "left": (0, 0, 0.5, 1),
    "right": (0.5, 0, 0.5, 1),
    "top": (0, 0, 1, 0.5),
    "bottom": (0, 0.5, 1, 0.5),
    "none": (0, 0, 1, 1),
}


@dataclass(frozen=True)
class CameraSetup:
    lens: Lens | None = None  # None if it is estimated from the image circle
    fov: float = TYPICAL_FOV
    rotation: float | None = None  # None if it is detected
    is_mirrored: bool = False
    crop: str | Rectangle | None = None  # None if a stereo image is detected

    @classmethod
    def from_calibration(cls, calibration: Calibration) -> "CameraSetup":
        lens, fov, mirror = calibration.lens, calibration.fov, calibration.mirror
        if fov is not None and not (isinstance(fov, Real) and 100 <= fov <= 240):
            raise UserError(f"`fov` is {fov!r}; expected 100 to 240 degrees.")
        if mirror not in (False, True):
            raise UserError(f"`mirror` is {mirror!r}; expected True or False.")
        rotation = None if calibration.rotation is None else _parse_rotation(calibration.rotation)
        return cls(lens, fov or TYPICAL_FOV, rotation, mirror, _parse_crop(calibration.crop))

    @property
    def is_fixed(self) -> bool:
        return self.lens is not None and self.rotation is not None

    @property
    def lens_size(self) -> tuple[int, int] | None:
        """The calibrated size, if it is that of the camera's whole image."""
        is_known = self.lens and self.lens.size != UNKNOWN_SIZE and self.crop in (None, "none")
        return self.lens.size if self.lens and is_known else None

    def list_candidates(
        self, frame: Frame, bgr: Array, view: Lens, previous: RemapTable | None
    ) -> list[RemapTable]:
        """Return a table for each quarter turn, or for the stated rotation."""
        check_image_size(bgr.shape[1], bgr.shape[0])
        x, y, width, height = self.find_crop(bgr, frame.downscale_factor)
        if self.lens:
            lens = _fit_lens_to_frame(self.lens, frame, (width, height))
        else:
            cropped = bgr[y : y + height, x : x + width]
            lens = estimate_lens(cropped, self.fov, previous.lens if previous else None)
        if x % 2 or y % 2:  # a table starts at even coordinates
            centre = lens.centre[0] + x % 2, lens.centre[1] + y % 2
            lens = replace(lens, size=(width + x % 2, height + y % 2), centre=centre)
        rotations = ROTATIONS if self.rotation is None else (self.rotation,)
        origin = x - x % 2, y - y % 2
        return [get_remap_table(lens, view, angle, self.is_mirrored, origin) for angle in rotations]

    def find_crop(self, bgr: Array, downscale_factor: int) -> Rectangle:
        size = bgr.shape[1], bgr.shape[0]
        if self.crop is None:
            return find_stereo_half(bgr) or (0, 0, *size)
        if isinstance(self.crop, str):
            x, y, width, height = (
                np.multiply(_NAMED_CROPS[self.crop], size * 2).astype(int).tolist()
            )
        else:
            x, y, width, height = (value // downscale_factor for value in self.crop)
        if x + width > size[0] or y + height > size[1]:
            full_size = "×".join(str(side * downscale_factor) for side in size)
            raise UserError(f"`crop` extends beyond the {full_size} image.")
        check_image_size(width, height)
        return x, y, width, height

    def log_detection(self, table: RemapTable, bgr: Array, downscale_factor: int) -> None:
        (x, y), (width, height) = table.origin, table.lens.size
        if self.crop is None and (height, width) != bgr.shape[:2]:
            half = "left" if width < bgr.shape[1] else "top"
            logger.warning(f"The image shows two lenses. Using the {half} one; `crop` chooses.")
        if not self.lens and find_image_circle(bgr[y : y + height, x : x + width]):
            centre = rescale_pixels(np.add(table.lens.centre, table.origin), downscale_factor)
            logger.info(
                f"Lens: assuming {self.fov:g} degrees across the image circle at "
                f"({centre[0]:.0f}, {centre[1]:.0f}), since there is no lens file."
            )
        elif not self.lens:
            logger.warning(
                f"Lens: no image circle was found, so {self.fov:g} degrees across the image is "
                "only a guess, and the pose may be far off. Give a lens file."
            )
        if self.rotation is None:
            logger.info(f"Rotation: {table.rotation:g} degrees, detected automatically.")


def parse_calibration(
    lens: str | PathLike[str] | Lens | None,
    rotate: str | float,
    fov: float | None,
    mirror: bool,
    crop: str | Rectangle | None,
    mount: tuple[float, float, float] | None,
) -> Calibration:
    """Return what a caller's arguments state."""
    if lens and fov is not None:
        raise UserError("A lens file states its own field of view. Give `lens` or `fov`.")
    if isinstance(lens, str | PathLike):
        lens = read_lens(Path(lens))
    if not isinstance(lens, Lens | None):
        raise UserError(f"`lens` is {lens!r}; expected a path.")
    try:
        parsed_mount = None if mount is None else Mount.from_eyes(*mount)
    except TypeError:
        raise UserError(f"`mount` is {mount!r}; expected three numbers.") from None
    stated = Calibration(
        lens, fov, _parse_rotation(rotate), mirror, _parse_crop(crop), parsed_mount
    )
    CameraSetup.from_calibration(stated)  # validates the rest
    return stated


def _fit_lens_to_frame(lens: Lens, frame: Frame, size: tuple[int, int]) -> Lens:
    """A lens describes a video's stored pixels, unless it fits only the displayed ones."""
    factor, stored = frame.downscale_factor, frame.stored_geometry
    if stored and frame.image is not None:
        # The part of the stored image that was cropped to `size`
        fraction = abs(stored.orientation.T) @ np.divide(size, frame.image.shape[1::-1])
        width, height = np.rint(fraction * stored.size).astype(int).tolist()
        if has_same_aspect_ratio(lens.size, (width, height)):
            return fit_lens(lens, (width, height)).reorient(stored.orientation).resize(size)
    return fit_lens(lens, (size[0] * factor, size[1] * factor)).resize(size)


def _parse_rotation(rotate: str | float) -> float | None:
    try:
        if rotate == "auto":
            return None
        if math.isfinite(degrees := float(rotate)):
            return degrees % 360
    except (TypeError, ValueError):
        pass
    raise UserError(f"`rotate` is {rotate!r}; expected auto, or a number of degrees.")


def _parse_crop(crop: str | Rectangle | None) -> str | Rectangle | None:
    if crop is None or (isinstance(crop, str) and crop in _NAMED_CROPS):
        return crop
    text = ",".join(map(str, crop)) if isinstance(crop, tuple | list) else str(crop)
    if not re.fullmatch(r"\d+(, *\d+){3}", text, re.ASCII):
        raise UserError(
            f"`crop` is {crop!r}; expected {', '.join(_NAMED_CROPS)} or X,Y,WIDTH,HEIGHT."
        )
    x, y, width, height = map(int, text.split(","))
    return x, y, width, height
