"""Measures a camera's pose on a headset, and its latency, from how the room moves in its image.

A first estimate matches the image's rotation to the headset's. Then the floor is projected from
many frames to one view from above, and the estimate is refined until all of those views agree.
Neither step depends on the image network, whose errors change with the mount.
"""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from scipy.interpolate import interp1d
from scipy.optimize import least_squares
from scipy.signal import savgol_filter
from scipy.spatial.transform import Rotation, Slerp

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.lens import Lens
from edge.geometry.rotations import to_matrix
from edge.inputs.headset import HeadsetPose

MAX_RESIDUAL_DEGREES = 0.35
_LATENCIES = np.arange(-0.1, 0.3, 0.005)
_TRACK_INTERVAL, _SMOOTHING_SAMPLES = 0.005, 51
_MIN_TURN_DEGREES = 4  # standard deviation, about each of two axes
_MIN_MATCH_COUNT = 300
_KEYFRAME_COUNT, _KEYFRAME_GAPS = 40, (1, 3, 7)
_FLOOR_SIDE, _FLOOR_METRES = 320, 4.0
_INLIER_METRES = 0.008
_ABOVE_FLOOR_WEIGHT = 0.6
_NOISE_LEVELS = 3
_TYPICAL_HEIGHT = 1.6
_TYPICAL_POSITION = np.array([0, -0.04, 0.1])

# The parameters are a rotation vector, a position, the latency and the floor, and then changes to
# the lens's focal length, first coefficient and centre.
_ROTATION, _POSITION, _LATENCY, _FLOOR, _LENS = slice(0, 3), slice(3, 6), 6, 7, slice(8, 12)
_LENS_DEVIATIONS = np.array([0.1, 0.03, 0.02, 0.02])


@dataclass(frozen=True, eq=False)
class Footage:
    lens: Lens
    images: list[Array]  # grey
    times: Array


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """The solution. The head's frame has its origin at the eyes."""

    rotation: Array  # from the image's own camera frame to the head's
    position: Array
    latency: float
    floor: float
    lens: Lens
    residual: float  # median, in degrees
    match_count: int


class HeadsetTrack:
    def __init__(self, poses: list[HeadsetPose]) -> None:
        """A packet's arrival time has jitter, so the track is resampled and smoothed."""
        times, unique = np.unique([pose.time for pose in poses], return_index=True)
        if len(unique) < 20:
            raise UserError("Too few headset poses arrived to calibrate with. Check `headset`.")
        rows = [(*poses[i].position, *to_matrix(poses[i].rotation).ravel()) for i in unique]
        self._times = np.arange(times[0], times[-1] + _TRACK_INTERVAL, _TRACK_INTERVAL)
        even = interp1d(times, rows, axis=0)(self._times.clip(max=times[-1]))
        smooth = savgol_filter(even, _SMOOTHING_SAMPLES, 3, axis=0, mode="nearest")
        self._positions = smooth[:, :3]
        self._rotations = Slerp(self._times, Rotation.from_matrix(smooth[:, 3:].reshape(-1, 3, 3)))

    def get_rotations(self, times: Array) -> Rotation:
        return self._rotations(np.clip(times, self._times[0], self._times[-1]))

    def get_positions(self, times: Array) -> Array:
        return np.stack([np.interp(times, self._times, axis) for axis in self._positions.T], axis=1)


def estimate_rotation(footage: Footage, track: HeadsetTrack) -> tuple[Array, float]:
    """Return the rotation from the camera's frame to the head's, and the latency, roughly."""
    rotations = track.get_rotations(footage.times)
    spread = np.linalg.svd((rotations.mean().inv() * rotations).as_rotvec(), compute_uv=False)
    if np.degrees(spread[1]) / len(footage.times) ** 0.5 < _MIN_TURN_DEGREES:
        raise UserError("The head hardly turned. Look left and right, and also up and down.")
    step = max(round(0.06 / np.median(np.diff(footage.times))), 1)
    images, times = footage.images[::step], footage.times[::step]
    seen = np.array(
        [_measure_turn(footage.lens, *images[i : i + 2]) for i in range(len(images) - 1)]
    )

    def fit_rotation(latency: float) -> tuple[float, Array, float]:
        rotations = track.get_rotations(times - latency)
        turns, weights = (rotations[:-1].inv() * rotations[1:]).as_rotvec(), np.ones(len(seen))
        for _ in range(4):
            matrix = _align_vectors(turns, seen, weights)
            errors = np.linalg.norm(turns - seen @ matrix.T, axis=1)
            weights = 1 / (errors + 0.002)
        return float(errors.sum() / np.linalg.norm(turns, axis=1).sum()), matrix, latency

    mismatch, matrix, latency = min(map(fit_rotation, _LATENCIES), key=lambda fit: fit[0])
    if mismatch > 0.75:
        raise UserError(
            "The image does not turn as the headset does. Check that the camera is fixed to this "
            "headset, that their clocks agree within 0.3 s, and that the room is well lit."
        )
    return matrix, float(latency)


def refine_motion(
    footage: Footage,
    track: HeadsetTrack,
    rotation: Array,
    latency: float,
    floor: tuple[float, float],
    is_lens_known: bool,
) -> CameraMotion:
    """`floor` is the expected y of the floor, and its standard deviation."""
    prior = np.array([0, 0, 0, *_TYPICAL_POSITION, latency, floor[0], 0, 0, 0, 0])
    deviations = np.array([1, 1, 1, 0.1, 0.1, 0.1, 0.1, floor[1], *_LENS_DEVIATIONS])
    deviations[_LENS] *= 1e-4 if is_lens_known else 1
    model, values = _CameraModel(footage, track, rotation), prior

    def compute_residuals(values: Array, frames: Array, pixels: Array, tolerance: float) -> Array:
        errors = model.compute_errors(values, frames, pixels) / tolerance
        robust = np.sign(errors) * np.sqrt(np.log1p(errors**2))  # Cauchy's loss
        # Furniture and the body are above the floor, but nothing is below it.
        robust[:, 1] *= np.where(errors[:, 1] < 0, _ABOVE_FLOOR_WEIGHT, 1)
        # Matches share their errors, so each counts for less than the prior.
        return np.append(0.1 * robust, (values - prior) / deviations)

    for gaps in (_KEYFRAME_GAPS[:1], _KEYFRAME_GAPS[:2], _KEYFRAME_GAPS, _KEYFRAME_GAPS):
        frames, pixels = _match_floor(model, values, gaps)
        if len(frames) < _MIN_MATCH_COUNT:
            raise UserError(
                "The floor is too plain or too dark to follow. Lay a patterned rug on it."
            )
        for tolerance in (4 * _INLIER_METRES, _INLIER_METRES / 2):
            residuals = partial(
                compute_residuals, frames=frames, pixels=pixels, tolerance=tolerance
            )
            values = least_squares(residuals, values, x_scale=deviations, ftol=1e-4, max_nfev=15).x
    across = abs(model.compute_errors(values, frames, pixels)[:, 0])
    return CameraMotion(
        model.get_mount_rotation(values),
        values[_POSITION],
        float(values[_LATENCY]),
        float(values[_FLOOR]),
        model.get_lens(values),
        float(np.degrees(np.median(across) / _TYPICAL_HEIGHT)),
        int((across < _INLIER_METRES).sum()),
    )


def _align_vectors(targets: Array, sources: Array, weights: Array) -> Array:
    u, _, vt = np.linalg.svd((targets * weights[:, None]).T @ sources)
    return np.asarray(u * [1, 1, np.linalg.det(u @ vt)] @ vt)


def _track_features(first: Array, second: Array, mask: Array, count: int) -> tuple[Array, Array]:
    """Return the pixels in each image of the features that can be followed there and back."""
    start = cv2.goodFeaturesToTrack(first, count, 0.01, 7, mask=mask.astype(np.uint8), blockSize=5)
    if start is None:
        return np.zeros((0, 2)), np.zeros((0, 2))
    window = {"winSize": (15, 15), "maxLevel": 3}
    end, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, start, None, **window)  # type: ignore[call-overload]
    back, _, _ = cv2.calcOpticalFlowPyrLK(second, first, end, None, **window)  # type: ignore[call-overload]
    is_kept = (is_found[:, 0] > 0) & (np.linalg.norm(back - start, axis=2)[:, 0] < 0.3)
    return start[is_kept, 0], end[is_kept, 0]


def _measure_turn(lens: Lens, first: Array, second: Array) -> Array:
    """Return the camera's rotation vector between two images."""
    mask = np.zeros_like(first)
    radius = 0.85 * min(np.hypot(*(lens.project(np.array([1.0, 0, 0])) - lens.centre)), len(first))
    cv2.circle(mask, np.rint(lens.centre).astype(int).tolist(), int(radius), 1, -1)
    before, after = map(lens.unproject, _track_features(first, second, mask, 150))
    weights = np.ones(len(before))
    for _ in range(6):  # the body is near, so its parallax makes it an outlier
        matrix = _align_vectors(before, after, weights)
        weights = 1 / (np.square(before - after @ matrix.T).sum(axis=1) + 0.004**2)
    return np.asarray(Rotation.from_matrix(matrix).as_rotvec())


class _CameraModel:
    """The camera's world pose at each keyframe, as a function of the parameters."""

    def __init__(self, footage: Footage, track: HeadsetTrack, rotation: Array) -> None:
        inner = np.flatnonzero(
            abs(footage.times - footage.times.mean()) < np.ptp(footage.times) / 2 - 0.3
        )
        indices = np.unique(inner[np.linspace(0, len(inner) - 1, _KEYFRAME_COUNT).astype(int)])
        self._lens, self.images = footage.lens, [footage.images[index] for index in indices]
        self._times, self._track, self._rotation = footage.times[indices], track, rotation

    def get_mount_rotation(self, values: Array) -> Array:
        return np.asarray(Rotation.from_rotvec(values[_ROTATION]).as_matrix() @ self._rotation)

    def get_lens(self, values: Array) -> Lens:
        lens, (scale, k1, dx, dy) = self._lens, values[_LENS].tolist()
        first, *others = lens.coefficients or (0.0,)
        changed = replace(
            lens,
            matrix=tuple(value * (1 + scale) for value in lens.matrix),
            centre=(lens.centre[0] + dx * lens.matrix[0], lens.centre[1] + dy * lens.matrix[0]),
            coefficients=(first + k1, *others),
            fov=Lens.fov,
        )
        rim = lens.project(np.array([[1e-3, 0, -1], [-1e-3, 0, -1]]))  # clamped to the circle
        return replace(changed, fov=changed.measure_span(rim))

    def get_poses(self, values: Array) -> tuple[Array, Array]:
        """Return rotation matrices, and positions relative to the floor."""
        times = self._times - values[_LATENCY]
        heads = self._track.get_rotations(times).as_matrix()
        positions = self._track.get_positions(times) + heads @ values[_POSITION]
        return heads @ self.get_mount_rotation(values), positions - [0, values[_FLOOR], 0]

    def compute_errors(self, values: Array, frames: Array, pixels: Array) -> Array:
        """Return how far apart each match's two rays meet the floor, across and along the baseline.

        A feature above the floor has an error only along it, and so still constrains the rest.
        """
        rotations, positions = (part[frames] for part in self.get_poses(values))
        directions = np.einsum("mkij,mkj->mki", rotations, self.get_lens(values).unproject(pixels))
        slopes = directions[..., ::2] / np.maximum(-directions[..., 1:2], 0.05)
        hits = positions[..., ::2] + slopes * positions[..., 1:2]
        baseline = positions[:, 1] - positions[:, 0]
        along = baseline[:, ::2] + baseline[:, 1:2] * slopes[:, 0]
        along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
        # Errors grow with distance, as does the size of a pixel on the floor.
        errors = (hits[:, 1] - hits[:, 0]) / np.sqrt(1 + np.square(slopes[:, :1]).sum(axis=2))
        errors *= _TYPICAL_HEIGHT / positions[:, 0, 1:2]  # or a higher floor would shrink them all
        across = errors[:, 0] * along[:, 1] - errors[:, 1] * along[:, 0]
        return np.stack([across, (errors * along).sum(axis=1)], axis=1)


def _match_floor(model: _CameraModel, values: Array, gaps: tuple[int, ...]) -> tuple[Array, Array]:
    """Return each match's two keyframe indices, and its two pixels."""
    rotations, positions = model.get_poses(values)
    lens, centre = model.get_lens(values), positions[:, ::2].mean(axis=0)

    def get_rays(pixels: Array, frame: int) -> Array:
        planar = (pixels / _FLOOR_SIDE - 0.5) * _FLOOR_METRES + centre
        offsets = np.insert(planar, 1, 0, axis=-1) - positions[frame]
        return offsets @ rotations[frame] / np.linalg.norm(offsets, axis=-1, keepdims=True)

    # The map is smooth, so it is computed at a quarter of the size.
    coarse = np.mgrid[:_FLOOR_SIDE:4, :_FLOOR_SIDE:4][::-1].transpose(1, 2, 0) + 1.5
    views, masks = [], []
    for frame, image in enumerate(model.images):
        rays = get_rays(coarse, frame)
        pixels = cv2.resize(lens.project(rays).astype(np.float32), (_FLOOR_SIDE, _FLOOR_SIDE))
        view = cv2.remap(image, pixels, None, cv2.INTER_CUBIC).astype(np.float32)
        # Contrast is equalized, so that a faint floor counts beside sharp furniture.
        detail = view - cv2.GaussianBlur(view, (0, 0), 3)
        contrast = cv2.GaussianBlur(abs(detail), (0, 0), 4) + _NOISE_LEVELS
        views.append(np.clip(128 + 40 * detail / contrast, 0, 255).astype(np.uint8))
        is_inside = ((pixels > 0) & (pixels < np.subtract(lens.size, 1))).all(axis=2)
        is_central = cv2.resize(rays[..., 2], is_inside.shape) > np.cos(0.9 * lens.max_angle)
        mask = (is_inside & is_central).astype(np.uint8)
        masks.append(cv2.erode(mask, np.ones((21, 21)), borderValue=0) > 0)
    frames, matches = [], []
    for first, second in ((i, i + gap) for gap in gaps for i in range(len(views) - gap)):
        start, end = _track_features(views[first], views[second], masks[first] & masks[second], 120)
        frames += [(first, second)] * len(start)
        matches.append(np.stack([get_rays(start, first), get_rays(end, second)], axis=1))
    return np.array(frames), lens.project(np.concatenate(matches))
