"""A process pool for rendering and caching, which threads would serialize on the GIL."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import cv2

from edge.common.logs import disable_opencv_logging

T = TypeVar("T")


def parallel_map(
    function: Callable[..., T], *arguments: Sequence[Any], worker_count: int | None = None
) -> Iterator[T]:
    """Like `map`, in single-threaded worker processes. The default is one for each core."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a worker imports NumPy before its initializer runs
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(worker_count, context, _initialize_worker) as pool:
        yield from pool.map(function, *arguments)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent cancels pending tasks
    disable_opencv_logging()
    cv2.setNumThreads(1)
    os.environ |= {"LP_NUM_THREADS": "0", "OMP_NUM_THREADS": "1"}  # Mesa and PyTorch
