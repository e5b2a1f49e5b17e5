"""What the latency benchmark times: a way of getting from a frame to a pose, in stages."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.engine.base import Engine
from edge.engine.cuda import CudaEngine
from edge.engine.directory import EngineDirectory
from edge.engine.gpu import get_gpu
from edge.engine.loader import load_engine
from edge.engine.target import TargetName
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.imaging.frame import Frame
from edge.tracking.camera_setup import CameraSetup
from edge.tracking.estimator import PendingFrame, PoseEstimator

Stages = list[tuple[str, Callable[[Any], Any]]]
NO_GPU = "PyTorch finds no NVIDIA GPU"


@dataclass(frozen=True)
class Runner:
    device: str
    stages: Stages  # the first takes a 1280×800 BGR frame, and each feeds the next
    infer_points: Callable[[Array], Array] | None = None  # for a stack of views
    run_pipelined: Callable[[list[Array]], object] | None = None
    close: Callable[[], object] = lambda: None


def create_engine_runner(engine_path: Path, target: TargetName) -> Runner:
    directory = EngineDirectory.open(engine_path)
    manifest = directory.manifest
    return _wrap_engine(load_engine(directory, target), manifest.view, manifest.has_neck)


def create_torch_engine_runner(name: str, weights: Path | None) -> Runner:
    """Our kernel, streams and CUDA graph, with PyTorch running the FP16 network."""
    import torch
    from torch_backend import TorchBackend

    from edge.compiler.graph import trace_pose_graph
    from edge.compiler.half import convert_to_half
    from edge.model.weights import choose_weights

    if not torch.cuda.is_available():
        raise UserError(NO_GPU)
    torch.backends.cudnn.benchmark = True
    network = choose_weights(name, weights).network
    half: Any = convert_to_half(trace_pose_graph(network))
    backend = TorchBackend(
        half.to("cuda", memory_format=torch.channels_last), network.spec.view.size
    )
    engine = CudaEngine(get_gpu(), backend, "PyTorch")
    return _wrap_engine(engine, network.spec.view, network.spec.has_neck)


def _wrap_engine(engine: Engine, view: Lens, has_neck: bool) -> Runner:
    """These are the calls that `Tracker.track` makes, but `Tracker` refuses random weights."""
    estimator = PoseEstimator(
        engine, CameraSetup(XR_EGOPOSE, rotation=0, crop="none"), view, has_neck
    )

    def submit_image(image: Array) -> PendingFrame:
        return estimator.submit_frame(Frame(image))

    def wait_for_network(pending: PendingFrame) -> PendingFrame:
        if pending.request:
            pending.request.get_outputs()
        return pending

    return Runner(
        engine.description,
        [("prepare", submit_image), ("network", wait_for_network), ("pose", estimator.get_pose)],
        lambda views: engine.infer({"view": views})["points"],
        lambda images: [*map(estimator.get_pose, [*map(submit_image, images)])],
        engine.close,
    )


def create_mediapipe_runner(python: Path, frames_path: Path) -> Runner:
    """It needs its own Python, so each frame is requested through a pipe."""
    command = [python, Path(__file__).with_name("mediapipe_pose.py"), frames_path]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def request_pose(_: Array) -> None:
        assert process.stdin and process.stdout
        process.stdin.write(b"\n")
        if process.stdout.readline().strip() != b"True":
            raise UserError(f"{python} lacks mediapipe 0.10.21, or it lost the body")

    return Runner("CPU", [("network", request_pose)], close=process.communicate)


def time_stages(stages: Stages, frames: list[Array], seconds: float) -> dict[str, list[float]]:
    """Return milliseconds for each stage of each frame, one frame at a time, after a warm-up."""
    durations: dict[str, list[float]] = {name: [] for name, _ in stages}
    index, deadline = -1, time.perf_counter() + seconds
    while index < 2 or time.perf_counter() < deadline:
        value = frames[index % len(frames)]
        for name, stage in stages:
            start = time.perf_counter()
            value = stage(value)
            if index >= 0:
                durations[name].append(1000 * (time.perf_counter() - start))
        index += 1
    return durations
