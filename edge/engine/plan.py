"""Builds TensorRT plans, and creates CUDA engines from them."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from edge.common.errors import UserError
from edge.engine.cuda import CudaEngine
from edge.engine.directory import Manifest
from edge.engine.target import Target
from edge.engine.tuning import find_fastest

AUX_STREAM_COUNTS = (0, 1)  # an auxiliary stream lets the two encoders run concurrently


def build_plan(target: Target, graph: Path, manifest: Manifest) -> bytes:
    """With a GPU, build one plan for each number of auxiliary streams, and return the fastest."""
    assert target.tensorrt
    # TF32 puts the float layers of an INT8 or FP16 graph on tensor cores.
    build = partial(target.tensorrt.build_plan, graph, manifest.precision != "fp32")
    if not target.gpu:
        return build()
    with target.gpu.activate_context():
        plans = {count: build(count) for count in AUX_STREAM_COUNTS}
    batch = {"view": np.full((1, *manifest.view.size[::-1], 3), 128, np.uint8)}
    with ExitStack() as stack:
        engines = {n: stack.enter_context(create_cuda_engine(target, p)) for n, p in plans.items()}
        return plans[find_fastest({n: partial(e.infer, batch) for n, e in engines.items()})]


class IncompatiblePlanError(UserError):
    """TensorRT cannot deserialize a plan on this GPU."""


def create_cuda_engine(target: Target, plan: bytes) -> CudaEngine:
    assert target.gpu and target.tensorrt
    with target.gpu.activate_context():
        if not (backend := target.tensorrt.load_plan(plan)):
            raise IncompatiblePlanError(
                f"{target.tensorrt.name} cannot run on {target.gpu.name}. Set `target` to cpu."
            )
        return CudaEngine(target.gpu, backend, target.tensorrt.name)
