"""Reads xR-EgoPose, our rendered sets, and plain directories of frames."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import ASSETS, get_natural_sort_key
from edge.data.actions import get_action_class
from edge.data.layout import BACKGROUND, BODY, LENS_FILE, OUTSIDE_CIRCLE, SPLITS
from edge.geometry.lens import UNKNOWN_SIZE, XR_EGOPOSE, Lens
from edge.geometry.lens_file import fit_lens, read_lens
from edge.geometry.remap import RemapTable
from edge.geometry.skeleton import POINTS
from edge.imaging.image_file import is_image_name, read_image

BUNDLED_FRAMES = ASSETS / "frames"
USER_DATA = Path("calibration/xr-egopose")
_KINDS = ("json", "depth", "objectId")


@dataclass(frozen=True)
class Labels:
    points: Array | None  # (17, 3) in metres, or None with nobody in view
    action: str = ""


@dataclass(frozen=True, slots=True)
class FrameFiles:
    """File names only, so that listing a large set stays cheap."""

    clip: Path  # the directory that holds rgba/, or a plain directory of images
    image: str
    json: str | None = None
    depth: str | None = None
    mask: str | None = None

    @property
    def character(self) -> str:
        return str(self.clip.parents[1] if self.clip.name == "cam_down" else self.clip)

    def read_labels(self) -> Labels | None:
        return read_labels(self.clip / self.json) if self.json else None

    def read_image(self) -> tuple[Array, Lens]:
        image = read_image(self.clip / self.image)
        lens, size = _read_clip_lens(self.clip), image.shape[1::-1]
        return image, fit_lens(lens, size) if lens.size == UNKNOWN_SIZE else lens.resize(size)

    def read_maps(self, table: RemapTable) -> tuple[Array | None, Array | None]:
        """Return the view's depth code and segmentation classes, if the frame has them."""
        depth, mask = (
            table.remap_labels(_read_map(self.clip / name, table.lens)) if name else None
            for name in (self.depth, self.mask)
        )
        if depth is None or mask is None:
            return depth, None
        regions = np.where(mask > 0, BODY, np.where(depth == 0, OUTSIDE_CIRCLE, BACKGROUND))
        return depth, regions.astype(np.uint8)


@dataclass
class SkippedFrames:
    """Frames that could not be used, by reason."""

    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, frame: FrameFiles, reason: object) -> None:
        self.reasons[str(reason)] += 1
        self.examples.setdefault(str(reason), str(frame.clip / frame.image))

    def format_lines(self) -> list[str]:
        return [
            f"Skipped {count} because {reason}, such as {self.examples[reason]}"
            for reason, count in self.reasons.items()
        ]


def choose_data(data: Path | None) -> tuple[Path, str]:
    if data or USER_DATA.is_symlink() or USER_DATA.exists():
        return data or USER_DATA, str(data or USER_DATA)
    return BUNDLED_FRAMES, "the bundled rendered frames"


def find_split_directory(root: Path, split: str) -> Path | None:
    directory = root / SPLITS[split]
    return directory if directory.is_dir() else None


def find_frames(root: Path) -> list[FrameFiles]:
    """List the frames of a data set, a split, a character, or any directory of images."""
    if not root.is_dir():
        raise UserError(f"{root} is not a directory. See docs/training.md for the layout.")
    frames = list(
        _walk_frames(root.parent, is_clip=True) if root.name == "rgba" else _walk_frames(root)
    )
    if not frames:
        raise UserError(f"{root} holds no frames. See docs/training.md for the layout.")
    return frames


def _walk_frames(directory: Path, is_clip: bool = False) -> Iterator[FrameFiles]:
    entries = [entry for entry in os.scandir(directory) if not entry.name.startswith(".")]
    subdirectories = {entry.name for entry in entries if entry.is_dir()}
    if is_clip or "rgba" in subdirectories:
        # Pair by number: some characters lack a file, so sorting and zipping would mislabel.
        images = _index_by_number(directory, "rgba")
        others = [
            _index_by_number(directory, kind) if kind in subdirectories else {} for kind in _KINDS
        ]
        for number in sorted(images):
            yield FrameFiles(directory, images[number], *(names.get(number) for names in others))
        return
    for name in sorted((entry.name for entry in entries), key=get_natural_sort_key):
        if name in subdirectories:
            yield from _walk_frames(directory / name)
        elif is_image_name(name):
            yield FrameFiles(directory, name)


def _index_by_number(clip: Path, kind: str) -> dict[int, str]:
    names = {}
    for name in os.listdir(clip / kind):
        is_expected = name.lower().endswith(".json") if kind == "json" else is_image_name(name)
        if is_expected and not name.startswith(".") and (match := re.search(r"(\d+)\.\w+$", name)):
            names[int(match[1])] = f"{kind}/{name}"
    return names


def read_labels(path: Path) -> Labels:
    try:
        record = json.loads(path.read_bytes())
        if record.get("empty"):
            return Labels(None)
        names = [joint["name"].split(":")[-1] for joint in record["joints"]]
        centimetres = np.array(record["pts3d_fisheye"], np.float32).T
        points = centimetres[[names.index(name) for name in POINTS]] / 100
        if points.shape == (len(POINTS), 3) and np.isfinite(points).all():
            return Labels(points, get_action_class(record.get("action", "")))
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, RecursionError):
        pass
    raise UserError("the JSON file is damaged or lacks points")


def _read_map(path: Path, lens: Lens) -> Array:
    image = read_image(path)
    if image.shape[1::-1] != lens.size:
        raise UserError("the depth or objectId image has another size than the frame")
    return np.asarray(np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2]))


def _read_clip_lens(clip: Path) -> Lens:
    path = clip / LENS_FILE
    return _read_lens_version(path, path.stat().st_ctime_ns) if path.exists() else XR_EGOPOSE


@lru_cache(maxsize=64)
def _read_lens_version(path: Path, change_time: int) -> Lens:
    return read_lens(path)
