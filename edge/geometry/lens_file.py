"""Reads and validates a fisheye calibration file. lens_formats.py knows each tool's layout."""

import json
import math
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from edge.common.errors import UserError
from edge.geometry.lens import UNKNOWN_SIZE, Lens
from edge.geometry.lens_formats import create_pinhole_error, parse_document, parse_ocamcalib

MAX_BYTES = 1 << 20
_MAX_YAML_ALIASES = 8  # nested aliases expand exponentially
_VALUE_ERRORS = (TypeError, ValueError)
_PARSE_ERRORS = (
    LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError,
    yaml.YAMLError, zipfile.BadZipFile,
)  # fmt: skip


def read_lens(path: Path) -> Lens:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Set `lens` to a calibration file, or omit it.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over 1 MB, so it is not a lens file.")
    try:
        if path.suffix.lower() == ".npz":
            return _validate_lens(parse_document(_read_arrays(path)))
        return _validate_lens(_parse_text(path.read_text(encoding="utf-8-sig").strip()))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (json.JSONDecodeError, ElementTree.ParseError) as error:
        raise UserError(f"{path} has a syntax error: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UserError(f"{path} is not valid YAML: {error.problem}, at line {line}.") from None
    except _PARSE_ERRORS as error:
        cause = f" It has no {error} entry." if isinstance(error, KeyError) else ""
        cause = " A value is missing or invalid." if type(error) in _VALUE_ERRORS else cause
        raise UserError(
            f"{path} is damaged, or is not a calibration in a format that docs/tracking.md lists."
            + cause
        ) from None


def has_same_aspect_ratio(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return math.isclose(first[0] * second[1], second[0] * first[1], rel_tol=0.01)


def fit_lens(lens: Lens, size: tuple[int, int]) -> Lens:
    """Return the lens for frames of `size`, which may be rescaled but not cropped."""
    if lens.size == UNKNOWN_SIZE:
        if np.abs(np.divide(lens.centre, size) - 0.5).max() > 0.1:
            raise UserError(
                f"The lens file states no image size, and its centre is far from that of these "
                f"{size[0]}×{size[1]} frames. Add image_width and image_height to it."
            )
        return replace(lens, size=size)
    if not has_same_aspect_ratio(lens.size, size):
        raise UserError(
            f"The lens was calibrated at {lens.size[0]}×{lens.size[1]}, but the frames are "
            f"{size[0]}×{size[1]}, another aspect ratio. Calibrate at the frames' aspect ratio."
        )
    return lens.resize(size)


def _read_arrays(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise UserError("its arrays are over 1 MB, so it is not a lens file.")
    with np.load(path) as arrays:
        return {name: arrays[name].ravel().tolist() for name in arrays.files}


def _parse_text(text: str) -> Lens:
    if not text:
        raise UserError("the file is empty.")
    if text.startswith("{"):
        return parse_document(json.loads(text))
    if text.startswith("<"):
        nodes = ElementTree.fromstring(text)
        return parse_document({n.tag: (n.findtext("data") or n.text or "").split() for n in nodes})
    if re.match(r"\s*\d+\s+[-+\d]", uncommented := re.sub(r"#.*", "", text)):
        return parse_ocamcalib([float(word) for word in uncommented.split()])
    text = re.sub(r"(?m)^%YAML.*", "", text)
    if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)) > _MAX_YAML_ALIASES:
        raise UserError(f"it has over {_MAX_YAML_ALIASES} YAML aliases. Write the values out.")
    # BaseLoader leaves every value a string, so OpenCV's tags and 1e-05 need no special care.
    # A saved ROS topic has a document for each message.
    return parse_document([*filter(None, yaml.load_all(text, yaml.BaseLoader))][0])  # noqa: RUF015


def _validate_lens(lens: Lens) -> Lens:
    a, b, c, d = lens.matrix
    numbers = np.array([*lens.size, *lens.centre, *lens.matrix, *lens.coefficients], float)
    if not np.isfinite(numbers).all() or min(a, d, a * d - b * c) <= 0:
        raise ValueError
    if lens.size != UNKNOWN_SIZE and min(lens.size) <= 0:
        raise ValueError
    corner = lens.unproject(np.zeros(2))
    if (fov := 2 * math.degrees(math.acos(corner[2]))) < 110:
        raise create_pinhole_error(f"it spans only {fov:.0f} degrees")
    return lens
