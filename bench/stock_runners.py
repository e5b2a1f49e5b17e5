"""What a user would write without this project, with each stock library."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from runners import NO_GPU, Runner

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.compiler.export import export_onnx, silence_exporter
from edge.compiler.graph import create_blank_view, trace_pose_graph
from edge.compiler.half import convert_to_half
from edge.engine.cpu import import_openvino
from edge.engine.gpu import import_optional_module
from edge.engine.target import TargetName, select_target
from edge.evaluation.reference import get_torch_device
from edge.geometry.lens import XR_EGOPOSE
from edge.geometry.remap import VIEWS, get_remap_table
from edge.model.network import Network
from edge.model.weights import choose_weights

# A device's name, and a function from one view with a batch axis to its points
Backend = tuple[str, Callable[[Array], Array]]


class PointsOnly(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        return self.network(views)["points"]


def export_plain(network: Network, graph: Path) -> Path:
    if not graph.exists():
        with silence_exporter():
            torch.onnx.export(
                PointsOnly(network), (create_blank_view(network),), graph, verbose=False
            )
    return graph


def _wrap_torch(
    module: Callable[[torch.Tensor], torch.Tensor], use_autocast: bool = False
) -> Backend:
    device = get_torch_device()
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False

    @torch.inference_mode()
    def infer(views: Array) -> Array:
        with torch.autocast(device.type, torch.half, use_autocast):
            return module(torch.from_numpy(views).to(device)).float().cpu().numpy()

    return torch.cuda.get_device_name() if device.type == "cuda" else "CPU", infer


def _move_to_gpu(module: Any) -> Any:
    if not torch.cuda.is_available():
        raise UserError(NO_GPU)
    return module.to("cuda", memory_format=torch.channels_last)


def _create_eager_fp32(network: Network, *_: object) -> Backend:
    return _wrap_torch(PointsOnly(network).to(get_torch_device()))


def _create_eager_fp16(network: Network, *_: object) -> Backend:
    return _wrap_torch(_move_to_gpu(PointsOnly(network)), use_autocast=True)


def _create_torch_compile(network: Network, *_: object) -> Backend:
    half = _move_to_gpu(PointsOnly(convert_to_half(trace_pose_graph(network))))
    return _wrap_torch(torch.compile(half, mode="reduce-overhead"))


def _create_torch_tensorrt(network: Network, *_: object) -> Backend:
    # Recent versions take their types from the module, and accept no uint8 input.
    half = _move_to_gpu(convert_to_half(trace_pose_graph(network)))
    example = create_blank_view(network).float().cuda()
    compiled = import_optional_module("torch_tensorrt").compile(half, ir="dynamo", inputs=[example])
    return _wrap_torch(lambda views: compiled(views.float())["points"])


def _create_plain_tensorrt(network: Network, graph: Path, target_name: TargetName) -> Backend:
    """Copy in, enqueue and copy out, with no preprocessing kernel and no CUDA graph."""
    target, graph = select_target(target_name), graph.with_suffix(".half.onnx")
    if not (target.gpu and target.tensorrt):
        raise UserError(NO_GPU)
    export_onnx(convert_to_half(trace_pose_graph(network)), create_blank_view(network), graph)
    stream = torch.cuda.Stream()
    if not (plan := target.tensorrt.load_plan(target.tensorrt.build_plan(graph, allow_tf32=True))):
        raise UserError(f"{target.tensorrt.name} cannot run on {target.gpu.name}")
    tensors = {
        name: torch.empty(1, *shape, device="cuda") for name, shape in plan.output_shapes.items()
    }
    tensors["view"] = create_blank_view(network).cuda()
    plan.bind({name: tensor.data_ptr() for name, tensor in tensors.items()})

    def infer(views: Array) -> Array:
        with torch.cuda.stream(stream):
            tensors["view"].copy_(torch.from_numpy(views), non_blocking=True)
            plan.enqueue(stream.cuda_stream)
            return tensors["points"].cpu().numpy()

    return target.describe(), infer


def _create_onnx_runtime(network: Network, graph: Path, *_: object) -> Backend:
    import onnxruntime

    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(export_plain(network, graph), providers=providers)
    return "CPU", lambda views: session.run(None, {"views": views})[0]


def _create_default_openvino(network: Network, graph: Path, *_: object) -> Backend:
    compiled = import_openvino().Core().compile_model(export_plain(network, graph), "CPU")
    request = compiled.create_infer_request()
    return "CPU", lambda views: request.infer([views])[0]


REFERENCE = "PyTorch eager FP32"
STOCK_BACKENDS: dict[str, Callable[[Network, Path, TargetName], Backend]] = {
    REFERENCE: _create_eager_fp32,
    "PyTorch eager FP16": _create_eager_fp16,
    "torch.compile FP16 with CUDA graphs": _create_torch_compile,
    "torch-tensorrt FP16": _create_torch_tensorrt,
    "Plain TensorRT FP16": _create_plain_tensorrt,
    "ONNX Runtime": _create_onnx_runtime,
    "Default OpenVINO": _create_default_openvino,
}


def create_stock_runner(
    backend_name: str, network_name: str, weights: Path | None, target: TargetName, temporary: Path
) -> Runner:
    """Only PyTorch eager also computes the outputs that only training needs."""
    network = choose_weights(network_name, weights).network
    device, infer = STOCK_BACKENDS[backend_name](
        network, temporary / f"{network_name}.onnx", target
    )
    view = network.spec.view
    resize: Callable[[Array], Array] = get_remap_table(XR_EGOPOSE, view).remap
    if view == VIEWS["squashed"]:
        resize = partial(cv2.resize, dsize=view.size)
    return Runner(
        device,
        [("prepare", lambda frame: resize(frame)[None]), ("network", infer)],
        lambda views: np.concatenate([infer(view[None]) for view in views]),
    )
