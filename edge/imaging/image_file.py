"""Finding and reading image files."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edge.common.arrays import Array
from edge.common.errors import UserError

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_SIDE = 8192
MIN_SIDE = 32


def is_image_name(name: str) -> bool:
    """Decide by extension, excluding hidden files such as macOS's `._` metadata files."""
    return not name.startswith(".") and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def check_image_size(width: int, height: int) -> None:
    if not MIN_SIDE <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise UserError(
            f"the image is {width}×{height}; a side must be {MIN_SIDE} to {MAX_SIDE} px"
        )


def read_image(path: Path) -> Array:
    """Return 8-bit BGR with the EXIF orientation applied, for any bit depth and channels."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            check_image_size(*Image.open(file).size)  # from the header, before any pixel is decoded
        except Image.DecompressionBombError:
            raise UserError(f"the image is over {MAX_SIDE} px a side") from None
        except (OSError, ValueError, SyntaxError):
            raise UserError("the image is damaged") from None
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise UserError("the image is damaged")
    if image.dtype == np.uint8:
        return image
    # Machine vision cameras store 10 or 12 bits in 16 without scaling them up.
    white_level = next((level for level in (1, 255, 1023, 4095) if image.max() <= level), 65535)
    return cv2.convertScaleAbs(image, alpha=255 / white_level)
