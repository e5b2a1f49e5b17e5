"""The back ends on which a build measures parity."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from torch import fx

from edge.common.arrays import Array
from edge.compiler.half import simulate_half
from edge.engine.base import NamedArrays
from edge.engine.cpu import CpuEngine
from edge.engine.directory import GRAPH_FILE, PLAN_FILE
from edge.engine.plan import create_cuda_engine
from edge.engine.target import Target
from edge.evaluation.reference import run_reference
from edge.evaluation.scoring import InferenceFunction


@contextmanager
def open_backends(
    directory: Path, traced: fx.GraphModule, precision: str, target: Target
) -> Iterator[dict[str, InferenceFunction]]:
    """Yield back ends by name. The first computes the graph as written; the last is the engine."""
    backends: dict[str, InferenceFunction] = {}
    graph = directory / GRAPH_FILE
    if not target.gpu and precision == "int8":
        backends["ONNX Runtime, unoptimized"] = partial(run_unoptimized, graph)
    if not target.gpu and precision == "fp16":  # CPU engines compute in FP32, which hides overflow
        backends["PyTorch half precision, simulated"] = partial(
            run_reference, simulate_half(traced)
        )
    plan = directory / PLAN_FILE
    with (
        create_cuda_engine(target, plan.read_bytes()) if target.gpu else CpuEngine(graph) as engine
    ):
        yield backends | {engine.description: lambda views: engine.infer({"view": views})}


def run_unoptimized(graph: Path, views: Array) -> NamedArrays:
    """Run ONNX Runtime with every node computed as written."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    results = [session.run(None, {"view": view[None]}) for view in views]
    columns = zip(session.get_outputs(), zip(*results, strict=True), strict=True)
    return {port.name: np.concatenate(values) for port, values in columns}
