"""Image files as a source: independent images, or a numbered sequence."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge.common.errors import UserError
from edge.common.files import get_natural_sort_key
from edge.imaging.frame import Frame
from edge.imaging.image_file import is_image_name, read_image
from edge.inputs.source import FrameSource

logger = logging.getLogger(__name__)


class ImageFileSource(FrameSource):
    def __init__(self, path: Path, is_paced: bool = False, frame_rate: float | None = None) -> None:
        """`path` is an image or a directory. With a `frame_rate`, its images are a sequence."""
        self.paths = [path]
        if path.is_dir():
            names = sorted(filter(is_image_name, os.listdir(path)), key=get_natural_sort_key)
            self.paths = [path / name for name in names if (path / name).is_file()]
            if not self.paths:
                raise UserError(f"{path} holds no images. Name the directory that contains them.")
        elif frame_rate:
            raise UserError(f"`fps` applies to a video or a directory, but {path} is one image.")
        self.frame_count, self.frame_rate = len(self.paths), frame_rate or self.frame_rate
        self.is_sequence = frame_rate is not None
        self.is_paced = is_paced and self.is_sequence
        self._indices = (
            _parse_frame_indices(self.paths) if self.is_sequence else range(len(self.paths))
        )
        super().__init__(f"{len(self.paths)} images in {path}" if path.is_dir() else str(path))

    def read_frames(self) -> Iterator[Frame]:
        self.damaged_count = self._indices[-1] + 1 - len(self.paths)  # numbers that are missing
        is_any_read = False
        for index, path in zip(self._indices, self.paths, strict=True):
            try:
                image, time = read_image(path), index / self.frame_rate
            except (UserError, OSError) as error:
                if len(self.paths) == 1:
                    raise UserError(f"{path}: {error}.") from None
                self.damaged_count += 1
                logger.warning(f"Skipped {path.name}: {error}.")
                continue
            is_any_read, capture_time = True, self.wait_until_due(time)
            yield Frame(
                image, index=index, time=time, file_name=path.name, capture_time=capture_time
            )
        if not is_any_read:
            raise UserError("None of the images could be read.")


def _parse_frame_indices(paths: list[Path]) -> list[int]:
    """Use the last number in each name, in units of the usual step, so that gaps are kept."""
    matches = [re.search(r"(\d{1,18})\D*$", path.stem) for path in paths]
    steps = np.diff([int(match[1]) for match in matches if match])
    if not all(matches) or (steps <= 0).any():
        raise UserError("`fps` needs images whose names end in increasing frame numbers.")
    index_steps = np.rint(steps / np.median(steps)).clip(1) if len(steps) else steps
    return [0, *np.cumsum(index_steps, dtype=int).tolist()]
