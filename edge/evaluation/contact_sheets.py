"""Contact sheets of a network's worst poses and of its intermediate maps."""

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.geometry.lens import Lens
from edge.imaging.overlay import draw_skeleton

_TILE_SIDE = 256
_TRUTH_COLOUR = (90, 230, 90)
_REGION_COLOURS = np.array([(90, 70, 50), (0, 0, 0), (120, 200, 255)], np.uint8)


def _resize_to_tile(image: Array) -> Array:
    return cv2.resize(image, (_TILE_SIDE, _TILE_SIDE))


def _arrange_tiles(tiles: list[Array], columns: int) -> Array:
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])


def draw_poses(views: Array, points: Array, truth: Array, errors: Array, view: Lens) -> Array:
    """Draw each view with the truth in green, the prediction over it, and its MPJPE."""
    lens, tiles = view.resize((_TILE_SIDE, _TILE_SIDE)), [_resize_to_tile(image) for image in views]
    for tile, predicted, expected, error in zip(tiles, points, truth, errors, strict=True):
        draw_skeleton(tile, lens.project(expected), 1, _TRUTH_COLOUR)
        draw_skeleton(tile, lens.project(predicted), 1)
        cv2.putText(
            tile, f"{error:.0f} mm", (4, _TILE_SIDE - 6), 0, 0.45, (255, 255, 255), 1, cv2.LINE_AA
        )
    return _arrange_tiles(tiles, 6)


def draw_maps(views: Array, outputs: dict[str, Array]) -> Array:
    """Draw a column for each view: the view, then its heatmaps, depth and segmentation."""

    def apply_colour_map(values: Array) -> Array:
        return cv2.applyColorMap((255 * values.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)

    heat = outputs["heatmaps"]
    if heat.min() < 0:  # logits
        heat = np.exp(heat - heat.max(axis=(2, 3), keepdims=True))
    rows = [list(views), [apply_colour_map(layers.max(axis=0)) for layers in heat]]
    if "depth" in outputs:
        rows.append([apply_colour_map(1.5 * depth[0]) for depth in outputs["depth"]])
    if "regions" in outputs:
        rows.append([_REGION_COLOURS[scores.argmax(axis=0)] for scores in outputs["regions"]])
    return _arrange_tiles([_resize_to_tile(image) for row in rows for image in row], len(views))
