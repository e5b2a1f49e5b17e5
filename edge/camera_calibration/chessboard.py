"""Draws a chessboard, and finds its corners in fisheye images."""

import re
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.lens import Lens, rescale_pixels

_MAX_SEARCH_SIDE = 800  # pixels; corners are refined at full size afterwards
_VIEW_SIDE, _VIEW_FOCAL = 480, 190.0  # of the pinhole views that straighten a board near the rim
_VIEW_ANGLE, _VIEW_COUNT = np.radians(68), 6


class Board(NamedTuple):
    """Counts of inner corners."""

    columns: int
    rows: int

    @classmethod
    def parse(cls, text: str) -> "Board":
        match = re.fullmatch(r"(\d\d?)\s*[x×]\s*(\d\d?)", text.strip().lower())
        if not match or min(board := cls(int(match[1]), int(match[2]))) < 3:
            raise UserError(f"`board` is {text!r}; expected inner corners, from 3x3, such as 9x6.")
        return board

    @property
    def points(self) -> Array:
        """Each corner's (x, y) in squares from the board's centre, row by row."""
        grid = np.mgrid[: self.rows, : self.columns][::-1].reshape(2, -1).T
        return np.asarray(grid - grid.mean(axis=0))


def format_svg(board: Board) -> str:
    """The image fills its page or window, since the size of the squares does not matter."""
    columns, rows = board.columns + 1, board.rows + 1
    cells = [(x, y) for y in range(rows) for x in range(columns) if (x + y) % 2 == 0]
    path = "".join(f"M{x} {y}h1v1h-1z" for x, y in cells)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" '
        f'viewBox="-1 -1 {columns + 2} {rows + 2}" style="background:#fff">'
        f'<rect x="-1" y="-1" width="{columns + 2}" height="{rows + 2}" fill="#fff"/>'
        f'<path d="{path}"/></svg>\n'
    )


def find_corners(grey: Array, board: Board, lens: Lens) -> Array | None:
    """Return (corners, 2) pixels. `lens` need only be approximate."""
    scale = min(_MAX_SEARCH_SIDE / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if (corners := _detect_corners(small, board)) is not None:
        return _refine_corners(grey, rescale_pixels(corners, 1 / scale), board)
    for view_map in _get_view_maps(lens):
        view = cv2.remap(grey, view_map, None, cv2.INTER_LINEAR)
        if (corners := _detect_corners(view, board)) is not None:
            pixels = cv2.remap(view_map, corners[None], None, cv2.INTER_LINEAR)[0]
            return _refine_corners(grey, pixels, board)
    return None


def _detect_corners(grey: Array, board: Board) -> Array | None:
    flags = cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_LARGER
    is_found, corners, grid = cv2.findChessboardCornersSBWithMeta(grey, board, flags)
    # Part of a larger board would be found at a different position in each image.
    if not is_found or grid.shape != (board.rows, board.columns):
        return None
    return np.asarray(corners.reshape(-1, 2))


def _refine_corners(grey: Array, corners: Array, board: Board) -> Array:
    grid = corners.reshape(board.rows, board.columns, 2)
    spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    radius = int(np.clip(0.4 * spacing, 2, 8))
    criteria = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.005
    start = np.ascontiguousarray(corners, np.float32).clip(0, np.array(grey.shape[::-1], "f4") - 1)
    return cv2.cornerSubPix(grey, start, (radius, radius), (-1, -1), criteria).astype(float)


@lru_cache(maxsize=1)
def _get_view_maps(lens: Lens) -> list[Array]:
    pixels = np.mgrid[:_VIEW_SIDE, :_VIEW_SIDE][::-1].transpose(1, 2, 0) - _VIEW_SIDE / 2
    rays = np.dstack([pixels, np.full(pixels.shape[:2], _VIEW_FOCAL)])
    azimuths = np.arange(_VIEW_COUNT) * 2 * np.pi / _VIEW_COUNT
    axes = [np.zeros(3), *(_VIEW_ANGLE * np.array([np.cos(a), np.sin(a), 0]) for a in azimuths)]
    return [lens.project(rays @ cv2.Rodrigues(axis)[0].T).astype(np.float32) for axis in axes]
