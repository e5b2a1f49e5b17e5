"""Chooses between engine settings whose relative speed depends on the device, by timing them."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np

from edge.common.files import atomic_write
from edge.engine.cuda import CudaEngine
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.geometry.remap import get_remap_table
from edge.imaging.frame import PixelFormat
from edge.imaging.preprocess import RawImage

logger = logging.getLogger(__name__)

T = TypeVar("T")

_ROUND_COUNT, _CALLS_PER_ROUND = 5, 10


def find_fastest(candidates: Mapping[T, Callable[[], object]]) -> T:
    """Return the key with the lowest median time. Rounds alternate, because GPU clocks drift."""
    durations: dict[T, list[float]] = {key: [] for key in candidates}
    for _ in range(_ROUND_COUNT):
        for key, function in candidates.items():
            for _ in range(_CALLS_PER_ROUND):
                start = time.perf_counter()
                function()
                durations[key].append(time.perf_counter() - start)
    medians = {key: 1000 * median(values) for key, values in durations.items()}
    logger.debug(f"Median milliseconds by setting: {medians}")
    return min(medians, key=medians.__getitem__)


def tune_input_transfer(engine: CudaEngine, view: Lens, cache_path: Path) -> None:
    """Choose between uploading frames and reading them from mapped memory, once per device."""
    if not cache_path.exists():
        pixels = np.random.default_rng(0).integers(256, size=(800, 1280, 3), dtype=np.uint8)
        inputs = {"view": RawImage(pixels, PixelFormat.BGR, get_remap_table(XR_EGOPOSE, view))}

        def run_inference(use_mapped_memory: bool) -> None:
            engine.use_mapped_memory = use_mapped_memory
            engine.submit(inputs).get_outputs()

        fastest = find_fastest({value: partial(run_inference, value) for value in (False, True)})
        with atomic_write(cache_path) as temporary:
            temporary.write_text(json.dumps(fastest))
    engine.use_mapped_memory = cache_path.read_text() == "true"
