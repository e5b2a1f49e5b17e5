"""Runs one runner in its own process, where it can be timed in short rounds."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from reporting import Row, compute_percentiles
from runners import Runner, time_stages

from edge.common.arrays import Array

_runner: Runner
_frames: list[Array]


class BenchmarkProcess:
    def __init__(self, create_runner: Callable[[], Runner], frames_path: Path) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._device = self._process.submit(_open_runner, create_runner, frames_path)
        self._durations: dict[str, list[float]] = {}

    def time_round(self, seconds: float) -> float:
        """Return the round's median milliseconds for a frame."""
        self._device.result()
        durations = self._process.submit(_time_runner, seconds).result()
        for stage, values in durations.items():
            self._durations.setdefault(stage, []).extend(values)
        return float(np.median(np.sum(list(durations.values()), axis=0)))

    def summarize(self) -> Row:
        totals = np.sum(list(self._durations.values()), axis=0)
        throughput = self._process.submit(_measure_throughput, len(totals) // 2).result()
        return {
            "Device": self._device.result(),
            **compute_percentiles(totals),
            **{stage: float(np.median(values)) for stage, values in self._durations.items()},
            "Frames/s": throughput or 1000 / totals.mean(),
        }

    def infer_points(self, views: Array) -> Array | None:
        return self._process.submit(_infer_points, views).result()

    def close(self) -> None:
        if not self._device.exception():
            self._process.submit(_close_runner)
        self._process.shutdown()


def _open_runner(create_runner: Callable[[], Runner], frames_path: Path) -> str:
    global _runner, _frames
    _runner, _frames = create_runner(), list(np.load(frames_path))
    _time_runner(0)
    return _runner.device


def _time_runner(seconds: float) -> dict[str, list[float]]:
    return time_stages(_runner.stages, _frames, seconds)


def _measure_throughput(frame_count: int) -> float | None:
    if not _runner.run_pipelined:
        return None
    start = time.perf_counter()
    _runner.run_pipelined([_frames[index % len(_frames)] for index in range(frame_count)])
    return frame_count / (time.perf_counter() - start)


def _infer_points(views: Array) -> Array | None:
    return _runner.infer_points(views) if _runner.infer_points else None


def _close_runner() -> None:
    _runner.close()
