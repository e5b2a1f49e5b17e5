"""Notices a mount or a floor that is clearly not the stated one, from how the body stands."""

import logging
import math

import numpy as np

from edge.common.arrays import Array
from edge.geometry.mount import EYE_OFFSET
from edge.geometry.skeleton import POINT_INDEX, SIDES

logger = logging.getLogger(__name__)

MAX_SLANT_DEGREES, MAX_HEAD_ERROR = 12, 0.09
_SAMPLE_SECONDS, _MEMORY_SECONDS, _MIN_SECONDS = 0.2, 8.0, 4.0
_MIN_STRAIGHTNESS = 0.97  # of the line from the head to the ankles, in a standing body
_CHAINS = np.array(
    [
        [POINT_INDEX[name] for name in ("Head", side + "UpLeg", side + "Leg", side + "Foot")]
        for side in SIDES
    ]
)


class MountCheck:
    """The wearer's own leaning averages out in the head's frame, but the camera's does not."""

    def __init__(self) -> None:
        self.is_suspect = False
        self._sample_time, self._seconds = -math.inf, 0.0
        self._means = np.zeros((3, 3))

    @property
    def ankle_height(self) -> float:
        """The mean for a standing body, or 0 until there are enough samples."""
        return float(self._means[2, 1]) * (self._seconds >= _MIN_SECONDS)

    def update(self, points: Array, eyes: Array, head_axes: Array, time: float) -> None:
        """The arguments are as in the fusion model's observation."""
        if 0 <= time - self._sample_time < _SAMPLE_SECONDS:
            return
        self._sample_time = time
        chain = points[_CHAINS].mean(axis=0)
        height = np.linalg.norm(body_up := chain[0] - chain[-1])
        if not height > _MIN_STRAIGHTNESS * np.linalg.norm(np.diff(chain, axis=0), axis=1).sum():
            return
        if (true_up := head_axes[:, 1])[1] < 0.6:  # lying down, or looking far up or down
            return
        self._seconds = min(self._seconds + _SAMPLE_SECONDS, _MEMORY_SECONDS)
        slant, ankles = np.cross(body_up / height, true_up), chain[-1] @ head_axes + eyes
        samples = np.array([slant, chain[0] + EYE_OFFSET, ankles])
        self._means += (samples - self._means) * _SAMPLE_SECONDS / self._seconds
        sine, distance, _ = np.linalg.norm(self._means, axis=1)
        degrees = math.degrees(math.asin(min(sine, 1)))
        excess = max(degrees / MAX_SLANT_DEGREES, distance / MAX_HEAD_ERROR)
        if self.is_suspect:
            self.is_suspect = excess > 0.7
        elif excess > 1 and self._seconds >= _MIN_SECONDS:
            self.is_suspect = True
            logger.warning(
                f"The camera's mount is wrong or has slipped: the body stands {degrees:.0f} "
                f"degrees from upright, with its head {100 * distance:.0f} cm out of position. "
                "Measure it with python -m edge.calibrate mount."
            )
