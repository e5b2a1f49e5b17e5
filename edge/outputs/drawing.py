"""Draws a result: the camera image with its overlay, beside the body in 3D."""

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.geometry.lens import rescale_pixels
from edge.geometry.rotations import X, Y, from_axis_angle, to_matrix
from edge.geometry.skeleton import POINT_INDEX
from edge.imaging.overlay import SUBPIXEL_BITS, TRUNK_COLOUR, draw_skeleton, to_fixed_point
from edge.imaging.preprocess import to_bgr
from edge.tracking.result import Result
from edge.tracking.world import WorldPose

HEIGHT = 480
WIDTH = 1024
_CAMERA_WIDTH = 640
_BACKGROUND_COLOUR, _SHADOW_COLOUR = (30, 26, 24), (18, 16, 14)
_BACKGROUND = np.full((HEIGHT, WIDTH, 3), _BACKGROUND_COLOUR, np.uint8)
_GRID_COLOUR, _TEXT_COLOUR = (70, 64, 60), (170, 165, 160)
_VIEW_ROTATION = to_matrix(from_axis_angle(X, 14) * from_axis_angle(Y, 150))


class ResultPainter:
    """Use one painter for a whole sequence, since its 3D view follows the wearer smoothly."""

    def __init__(self) -> None:
        self._focus: Array | None = None

    def draw(self, result: Result) -> Array:
        """Return a new 1024×480 BGR image."""
        canvas = _BACKGROUND.copy()
        canvas[:, :_CAMERA_WIDTH] = draw_camera_panel(result)
        if result.world:
            self._draw_world_panel(canvas[:, _CAMERA_WIDTH:], result.world)
        return canvas

    def _draw_world_panel(self, panel: Array, world: WorldPose) -> None:
        hips = np.multiply(tuple(world.bones.positions[0]), (1, 0, 1))
        self._focus = hips if self._focus is None else self._focus + 0.1 * (hips - self._focus)
        view_centre = self._focus + np.array([0, 0.92, 0])

        def project(points: Array) -> Array:
            local = (points - view_centre) @ _VIEW_ROTATION.T
            depth = np.maximum(4 - local[:, 2:], 0.1)
            return np.asarray(local[:, :2] * (1, -1) * 800 / depth + (panel.shape[1] / 2, 235))

        grid_centre = np.round(self._focus * 2) / 2
        for step in np.arange(-1, 1.1, 0.5):
            offsets = [[step, 0, -1], [step, 0, 1], [-1, 0, step], [1, 0, step]]
            ends = to_fixed_point(project(np.add(grid_centre, offsets)))
            for start, end in (ends[:2], ends[2:]):
                cv2.line(panel, start, end, _GRID_COLOUR, 1, cv2.LINE_AA, SUBPIXEL_BITS)
        floor = 0, world.floor, 0
        draw_skeleton(panel, project(world.points * (1, 0, 1)), 2, _SHADOW_COLOUR)
        draw_skeleton(panel, project(world.points - floor), 3)
        (skull,) = to_fixed_point(project(get_skull_centre(world)[None] - floor))
        cv2.circle(panel, skull, 16 << SUBPIXEL_BITS, TRUNK_COLOUR, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        if world.estimated:
            _draw_label(panel, "Up and floor are estimated")


def get_skull_centre(world: WorldPose) -> Array:
    head = world.points[POINT_INDEX["Head"]]
    return np.asarray(head + 1.2 * (head - world.neck))


def draw_camera_panel(result: Result) -> Array:
    frame, pose, panel = result.frame, result.pose, _BACKGROUND[:, :_CAMERA_WIDTH].copy()
    if frame.image is None:
        _draw_label(panel, "No signal")
        return panel
    image = to_bgr(frame.image, frame.pixel_format)
    scale = min(_CAMERA_WIDTH / image.shape[1], HEIGHT / image.shape[0])
    image = cv2.resize(image, None, fx=scale, fy=scale)
    top, left = (np.array(panel.shape[:2]) - image.shape[:2]) // 2
    panel[top : top + image.shape[0], left : left + image.shape[1]] = image
    if pose.pixels is not None and pose.neck_pixel is not None:
        pixels = rescale_pixels(
            np.vstack([pose.pixels, pose.neck_pixel]), scale / frame.downscale_factor
        )
        draw_skeleton(panel, np.add(pixels, (left, top)))
    elif pose.joints is None:
        _draw_label(panel, "Nobody in view")
    return panel


def _draw_label(panel: Array, text: str) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(panel, text, (12, HEIGHT - 14), font, 0.5, _TEXT_COLOUR, 1, cv2.LINE_AA)
