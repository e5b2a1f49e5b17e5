"""Detects repeated and near-identical frames."""

import cv2
import numpy as np

from edge.common.arrays import Array

# Recompressed, noisy and dimmed copies correlate above this. Other poses in one room do not.
MAX_CORRELATION = 0.99


class DuplicateFilter:
    def __init__(self) -> None:
        self.duplicate_count = 0
        self._descriptors: list[Array] = []

    @property
    def distinct_count(self) -> int:
        return len(self._descriptors)

    def add_if_distinct(self, view: Array) -> bool:
        """Return False if `view` is nearly identical to one that was added before."""
        descriptor = _compute_descriptor(view)
        if self._descriptors and np.max(np.dot(self._descriptors, descriptor)) > MAX_CORRELATION:
            self.duplicate_count += 1
            return False
        self._descriptors.append(descriptor)
        return True


def _compute_descriptor(view: Array) -> Array:
    """Return a normalized thumbnail of the centre, since every view has the same dark corners."""
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)
    thumbnail = cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA)[4:-4, 4:-4].ravel()
    descriptor = np.append(thumbnail - thumbnail.mean(), 1)  # the 1 makes blank views match
    return np.asarray(descriptor / np.linalg.norm(descriptor), np.float32)
