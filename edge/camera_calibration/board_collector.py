"""Collects views of a chessboard, and keeps track of which parts of the image they cover."""

from dataclasses import replace

import cv2
import numpy as np

from edge.camera_calibration.chessboard import Board, find_corners
from edge.camera_calibration.lens_solver import LensSolution, solve_lens
from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.circle import TYPICAL_FOV, estimate_lens, find_image_circle
from edge.geometry.lens import Lens, rescale_pixels

MIN_COVERAGE, TARGET_COVERAGE, TARGET_VIEW_COUNT = 0.3, 0.8, 20
_MAX_VIEW_COUNT = 60
_GRID_COLUMNS = 12
_MIN_MOVEMENT = 0.035  # of the image's width, between one kept view and every other


class BoardCollector:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.views: list[Array] = []
        self._lens: Lens | None = None
        self._circle: tuple[float, float, float] | None = None
        self._is_visible = self._is_covered = np.zeros((1, 1), bool)

    @property
    def coverage(self) -> float:
        return float((self._is_covered & self._is_visible).sum() / max(self._is_visible.sum(), 1))

    @property
    def is_complete(self) -> bool:
        return self.coverage >= TARGET_COVERAGE and len(self.views) >= TARGET_VIEW_COUNT

    def add_image(self, bgr: Array) -> None:
        size = bgr.shape[1], bgr.shape[0]
        if self._lens and self._lens.size != size:
            raise UserError("The images differ in size. Calibrate with one camera mode.")
        if not self.views:  # the first frames of a camera may be dark
            self._start(bgr)
        assert self._lens
        corners = find_corners(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), self.board, self._lens)
        if corners is None:
            return
        covered = self._is_covered.copy()
        columns, rows = (corners * np.divide(covered.shape[::-1], size)).astype(int).T
        covered[rows.clip(0, len(covered) - 1), columns.clip(0, _GRID_COLUMNS - 1)] = True
        movements = [
            np.linalg.norm(view - ordered, axis=1).mean()
            for view in self.views
            for ordered in (corners, corners[::-1])
        ]
        is_different = min(movements, default=np.inf) > _MIN_MOVEMENT * size[0]
        if (covered > self._is_covered).any() or (
            is_different and len(self.views) < _MAX_VIEW_COUNT
        ):
            self.views.append(corners)
            self._is_covered = covered

    def _start(self, bgr: Array) -> None:
        lens = estimate_lens(bgr, TYPICAL_FOV, self._lens)
        self._lens, self._circle = replace(lens, fov=Lens.fov), find_image_circle(bgr)
        grid = _GRID_COLUMNS, round(_GRID_COLUMNS * bgr.shape[0] / bgr.shape[1])
        coarse = lens.resize(grid)
        self._is_visible = coarse.is_in_circle(coarse.get_pixel_grid())
        self._is_covered = np.zeros_like(self._is_visible)

    def format_coverage(self) -> str:
        """Return a map of the image, with a filled cell wherever a corner has been seen."""
        cells = np.where(self._is_covered, "██", np.where(self._is_visible, "··", "  "))
        summary = f"{len(self.views)} views cover {self.coverage:.0%} of the image"
        return "\n".join([*map("".join, cells), summary])

    def solve(self, downscale_factor: int = 1) -> LensSolution:
        """Return the lens at the camera's own size: `downscale_factor` times the images'."""
        width, height = self._lens.size if self._lens else (0, 0)
        views = [rescale_pixels(view, downscale_factor) for view in self.views]
        size = width * downscale_factor, height * downscale_factor
        solution = solve_lens(views, self.board.points, size)
        if self.coverage < MIN_COVERAGE:
            raise UserError(
                f"The board covered {self.coverage:.0%} of the image; expected {MIN_COVERAGE:.0%} "
                "or more. Move it to every side, and out to the rim."
            )
        if not self._circle:
            return solution
        x, y, radius = self._circle
        rim = rescale_pixels(np.array([[x - radius, y], [x + radius, y]]), downscale_factor)
        fov = solution.lens.measure_span(rim)
        return replace(
            solution, lens=replace(solution.lens, fov=max(fov, 2 * solution.covered_angle))
        )
