"""Camera modes, and the choice of the one with the lowest latency."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from edge.common.errors import UserError

FORMATS = ("YUYV", "NV12", "GREY", "UYVY", "MJPG")  # by preference; raw frames need no decoding
_PREFERRED_SIDE = 400  # pixels on the shorter side that fill the view
_MIN_DOWNSCALED_SIDE = 360


@dataclass(frozen=True)
class CameraMode:
    format: str
    size: tuple[int, int]
    frame_rate: float

    def __str__(self) -> str:
        return f"{self.format}:{self.size[0]}x{self.size[1]}@{self.frame_rate:.4g}"


def choose_mode(
    modes: Sequence[CameraMode], request: str = "", lens_size: tuple[int, int] | None = None
) -> CameraMode:
    """Return the fastest mode that matches `request`, such as "MJPG" or "YUYV:640x480@60".

    Prefer the aspect ratio of `lens_size`, or else of the whole sensor, since others are cropped.
    """
    match = re.fullmatch(r"([A-Z]\w{3})?:?(?:(\d+)X(\d+))?(?:@(\d+\.?\d*))?", request.upper())
    if not match:
        raise UserError(f"`mode` {request} is not of the form MJPG:1280x720@60, or a part of that.")
    code, width, height, frame_rate = match.groups()
    matching = [
        mode
        for mode in modes
        if code in (None, mode.format)
        and (not width or mode.size == (int(width), int(height)))
        and (not frame_rate or abs(mode.frame_rate - float(frame_rate)) < 0.5)
    ]
    if not matching:
        raise UserError(f"The camera has no mode {request}. python -m edge.doctor lists its modes.")
    full_size = lens_size or max((mode.size for mode in modes), key=lambda size: size[0] * size[1])

    def get_sort_key(mode: CameraMode) -> tuple[float, ...]:
        is_cropped = abs(mode.size[0] / mode.size[1] * full_size[1] / full_size[0] - 1) > 0.01
        missing_pixels = max(_PREFERRED_SIDE - min(mode.size), 0)
        cost = mode.format == "MJPG", mode.size[0], FORMATS.index(mode.format)
        return is_cropped, missing_pixels, -round(mode.frame_rate), *cost

    return min(matching, key=get_sort_key)


def choose_downscale_factor(size: tuple[int, int], alignment: int = 1) -> int:
    """Return the largest power of two up to 8 that leaves enough pixels for a view.

    Both downscaled sides are multiples of `alignment`.
    """
    exact = [factor for factor in (2, 4, 8) if not any(n % (factor * alignment) for n in size)]
    return max((f for f in exact if min(size) >= f * _MIN_DOWNSCALED_SIDE), default=1)
