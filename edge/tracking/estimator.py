"""Runs frames through an engine, and searches for the lens and rotation when it is unsure."""

import math
from dataclasses import dataclass

import numpy as np

from edge.common.arrays import Array
from edge.engine.base import Engine, InferenceRequest, NamedArrays
from edge.geometry.lens import Lens
from edge.geometry.remap import RemapTable, get_remap_table
from edge.geometry.skeleton import POINT_INDEX, PRESENCE_THRESHOLD
from edge.imaging.frame import Frame, get_image_size
from edge.imaging.preprocess import RawImage, to_bgr
from edge.tracking.camera_setup import CameraSetup
from edge.tracking.pose import Pose, decode_pose, get_presence

LOCK_THRESHOLD = 0.9  # the presence score that confirms a lens and rotation
SEARCH_INTERVAL = 15  # frames; a search runs the network once for each rotation
# A camera that is mounted off-centre looks rolled too, but gives a less confident Head joint.
_MIN_ROLL, _MIN_HEAD_CONFIDENCE = 6, 0.85
_UNAMBIGUOUS_ROLL = 20  # degrees
_HEAD = POINT_INDEX["Head"]


@dataclass(frozen=True, eq=False)
class PendingFrame:
    frame: Frame
    image: Array
    table: RemapTable | None
    request: InferenceRequest | None  # None until there is a table


class PoseEstimator:
    def __init__(self, engine: Engine, setup: CameraSetup, view: Lens, has_neck: bool) -> None:
        self._engine, self._setup, self._view, self._has_neck = engine, setup, view, has_neck
        self._logged_setup: object = None
        self._image_size: tuple[int, int] | None = None
        self.reset()

    def reset(self) -> None:
        self.table: RemapTable | None = None
        self._is_locked = self._has_seen_body = False
        self._frame_index, self._may_search = -1, True

    def submit_frame(self, frame: Frame) -> PendingFrame:
        image = frame.image
        assert image is not None
        if self._image_size != (size := get_image_size(image, frame.pixel_format)):
            self.reset()
            self._image_size = size
        request = self._submit_image(frame, image, self.table) if self.table else None
        return PendingFrame(frame, image, self.table, request)

    def get_pose(self, pending: PendingFrame) -> Pose:
        if pending.table is not self.table:  # an earlier frame's search has replaced the table
            pending = self.submit_frame(pending.frame)
        self._frame_index += 1
        self._may_search |= self._frame_index % SEARCH_INTERVAL == 0
        outputs = pending.request.get_outputs() if pending.request else None
        if outputs is None or self._should_search(get_presence(outputs)):
            outputs = self._search_camera_setup(pending, outputs)
        assert self.table
        factor = pending.frame.downscale_factor
        return decode_pose(outputs, self.table, self._has_neck, factor)

    def _submit_image(self, frame: Frame, image: Array, table: RemapTable) -> InferenceRequest:
        return self._engine.submit({"view": RawImage(image, frame.pixel_format, table)})

    def _should_search(self, presence: float) -> bool:
        if self._setup.is_fixed or (self._is_locked and presence >= LOCK_THRESHOLD):
            return False
        # A table from a frame with no body is arbitrary, so a body is never decoded with it.
        is_first_body = not self._has_seen_body and presence >= PRESENCE_THRESHOLD
        can_lock = presence >= LOCK_THRESHOLD
        return is_first_body or can_lock or self._may_search

    def _search_camera_setup(
        self, pending: PendingFrame, current: NamedArrays | None
    ) -> NamedArrays:
        """Update `table`, and return its outputs. `current` are those of the present table."""
        frame, image = pending.frame, pending.image
        if current is not None:
            self._may_search = False
        bgr = to_bgr(image, frame.pixel_format)
        tables = self._setup.list_candidates(frame, bgr, self._view, self.table)
        requests = {table: self._submit_image(frame, image, table) for table in tables}
        table = max(requests, key=lambda table: _score_outputs(requests[table].get_outputs()))
        outputs = requests[table].get_outputs()
        if self._setup.rotation is None:
            table, outputs = self._refine_rotation(pending, table, outputs)
        presence = get_presence(outputs)
        if self._is_locked and current and self.table:
            # Keep a confirmed table unless the camera has clearly been rotated or replaced.
            is_same_rotation = _get_angle_difference(table.rotation, self.table.rotation) < 20
            still_works = is_same_rotation and get_presence(current) >= PRESENCE_THRESHOLD
            if presence < LOCK_THRESHOLD or still_works:
                return current
        # A blank frame shows no circle, but a network without a presence output accepts it.
        self._has_seen_body = presence >= PRESENCE_THRESHOLD and float(image[::8, ::8].std()) > 4
        self._is_locked = self._has_seen_body and presence >= LOCK_THRESHOLD
        self.table = table
        setup = table.lens.size, table.rotation
        if presence >= PRESENCE_THRESHOLD and setup != self._logged_setup:
            self._logged_setup = setup
            self._setup.log_detection(table, bgr, frame.downscale_factor)
        return outputs

    def _refine_rotation(
        self, pending: PendingFrame, table: RemapTable, outputs: NamedArrays
    ) -> tuple[RemapTable, NamedArrays]:
        """Find a roll between quarter turns, from the Head joint, which is fixed to the camera."""
        if not (get_presence(outputs) > 0.05 and abs(_measure_roll(outputs)) >= _MIN_ROLL):
            return table, outputs
        refined, refined_outputs = table, outputs
        for _ in range(2):  # the first estimate of a large roll is too small
            rotation = round(refined.rotation - _measure_roll(refined_outputs)) % 360
            refined = get_remap_table(
                table.lens, table.view, rotation, table.is_mirrored, table.origin
            )
            refined_outputs = self._submit_image(
                pending.frame, pending.image, refined
            ).get_outputs()
        is_large = _get_angle_difference(refined.rotation, table.rotation) >= _UNAMBIGUOUS_ROLL
        is_better = _score_outputs(refined_outputs) > _score_outputs(outputs)
        if refined_outputs["confidence"][_HEAD] >= _MIN_HEAD_CONFIDENCE or (is_large and is_better):
            return refined, refined_outputs
        return table, outputs


def _measure_roll(outputs: NamedArrays) -> float:
    x, y, _ = outputs["points"][_HEAD]
    return math.degrees(math.atan2(x, -y))


def _get_angle_difference(first: float, second: float) -> float:
    return abs((first - second + 180) % 360 - 180)


def _score_outputs(outputs: NamedArrays) -> float:
    return get_presence(outputs) + float(np.mean(outputs.get("confidence", 0)))
