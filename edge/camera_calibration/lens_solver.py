"""Fits a Kannala-Brandt lens to views of a chessboard.

Everything works on rays, never on a pinhole's image plane, so corners past 90 degrees are valid.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.lens import Lens

MIN_VIEW_COUNT = 8
MAX_RELATIVE_ERROR = 0.0015  # RMS, of the image's longer side
_LENS_PARAMETER_COUNT = 8  # fx, fy, cx, cy and four coefficients
# Small weights on the coefficients, which keep the lens sane beyond the covered field
_COEFFICIENT_WEIGHTS = np.array([1.0, 10, 50, 200])
_STEP = 1e-6


@dataclass(frozen=True)
class LensSolution:
    lens: Lens
    view_count: int
    error: float  # RMS reprojection error in pixels
    covered_angle: float  # degrees from the optical axis of the furthest corner


def solve_lens(views: list[Array], board_points: Array, size: tuple[int, int]) -> LensSolution:
    """`views` holds the (corners, 2) pixels of each image in which the board was found."""
    if len(views) < MIN_VIEW_COUNT:
        raise UserError(
            f"The board was found in {len(views)} different positions; expected {MIN_VIEW_COUNT} "
            "or more. Check that `board` counts inner corners, and keep the whole board in view."
        )
    pixels, points = np.array(views), np.pad(board_points, ((0, 0), (0, 1)))
    candidates = [Lens.create_ideal(size, fov, max(size) / 2) for fov in range(100, 330, 20)]
    lens = min(
        (replace(candidate, fov=Lens.fov) for candidate in candidates),
        key=lambda lens: np.median(
            _get_errors(lens, _locate(lens, pixels, points), pixels, points)
        ),
    )
    for _ in range(3):  # a better lens corrects boards that were located wrongly
        lens, poses = _refine(lens, _locate(lens, pixels, points), pixels, points)
        errors = _get_errors(lens, poses, pixels, points)
    # A blurred or misdetected board fits far worse than the others.
    view_errors = np.sqrt((errors**2).mean(axis=1))
    is_kept = view_errors < max(3 * np.median(view_errors), 0.5)
    lens, poses = _refine(lens, poses[is_kept], pixels := pixels[is_kept], points)
    error = float(np.sqrt((_get_errors(lens, poses, pixels, points) ** 2).mean()))
    if not error < (limit := MAX_RELATIVE_ERROR * max(size)):
        raise UserError(
            f"The reprojection error is {error:.2f} px; expected under {limit:.2f}. "
            "Keep the board flat, and hold it still at each position."
        )
    angle = np.degrees(np.arccos(lens.unproject(pixels)[..., 2].min()))
    return LensSolution(lens, len(pixels), error, float(angle))


def _locate(lens: Lens, pixels: Array, points: Array) -> Array:
    """Return each board's rotation vector and position, from its homography to the rays."""
    rays, planar = lens.unproject(pixels), points + np.array([0, 0, 1])
    cross_matrices = np.cross(np.eye(3), rays[..., None, :])
    equations = (cross_matrices[..., None] * planar[:, None, None]).reshape(len(rays), -1, 9)
    homographies = np.linalg.eigh(equations.swapaxes(1, 2) @ equations)[1][..., 0].reshape(-1, 3, 3)
    signs = np.sign(np.einsum("vi,vni->v", homographies[..., 2], rays))
    scales = signs / np.linalg.norm(homographies[..., :2], axis=1).mean(axis=1)
    x, y, position = (homographies * scales[:, None, None]).transpose(2, 0, 1)
    u, _, vt = np.linalg.svd(np.stack([x, y, np.cross(x, y)], axis=2))
    return np.hstack([Rotation.from_matrix(u @ vt).as_rotvec(), position])


def _project(lens: Lens, poses: Array, points: Array) -> Array:
    rotations = Rotation.from_rotvec(poses[:, :3]).as_matrix()
    return lens.project(points @ rotations.swapaxes(1, 2) + poses[:, None, 3:])


def _get_errors(lens: Lens, poses: Array, pixels: Array, points: Array) -> Array:
    return np.asarray(np.linalg.norm(_project(lens, poses, points) - pixels, axis=-1))


def _refine(lens: Lens, poses: Array, pixels: Array, points: Array) -> tuple[Lens, Array]:
    def unpack(values: Array) -> tuple[Lens, Array]:
        fx, fy, cx, cy, *coefficients = values[:_LENS_PARAMETER_COUNT].tolist()
        fitted = Lens(lens.size, (cx, cy), (fx, 0.0, 0.0, fy), coefficients=tuple(coefficients))
        return fitted, values[_LENS_PARAMETER_COUNT:].reshape(-1, 6)

    def compute_residuals(values: Array) -> Array:
        errors = _project(*unpack(values), points) - pixels
        return np.append(errors, values[4:_LENS_PARAMETER_COUNT] * _COEFFICIENT_WEIGHTS)

    def compute_jacobian(values: Array) -> Array:
        """Boards are independent, so one step moves the same parameter of all of them."""
        base = compute_residuals(values)
        jacobian, rows = np.zeros((len(base), len(values))), np.arange(pixels.size)
        for index in range(_LENS_PARAMETER_COUNT + 6):
            stepped, is_pose = values.copy(), index >= _LENS_PARAMETER_COUNT
            stepped[slice(index, None, 6) if is_pose else index] += _STEP
            slopes = (compute_residuals(stepped) - base) / _STEP
            if is_pose:
                jacobian[rows, index + 6 * (rows // pixels[0].size)] = slopes[rows]
            else:
                jacobian[:, index] = slopes
        return jacobian

    coefficients = (*lens.coefficients, 0, 0, 0)[:4]
    start = np.array([*lens.matrix[::3], *lens.centre, *coefficients, *poses.ravel()])
    fit = least_squares(
        compute_residuals,
        start,
        compute_jacobian,
        loss="soft_l1",
        x_scale="jac",
        ftol=1e-5,
        max_nfev=25,
    )
    return unpack(fit.x)
