"""Runs an ONNX graph on OpenVINO."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edge.common.arrays import Array
from edge.engine.base import SLOT_COUNT, Engine, Inputs, NamedArrays
from edge.engine.openvino_passes import optimize_quantization
from edge.imaging.preprocess import RawImage

_CONVERTER_MODULE = "openvino.tools.ovc"


def import_openvino() -> Any:
    """Import OpenVINO without its model converter, which reports usage to Google Analytics."""
    is_blocked = _CONVERTER_MODULE not in sys.modules
    if is_blocked:
        sys.modules[_CONVERTER_MODULE] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if is_blocked:
            del sys.modules[_CONVERTER_MODULE]
    return openvino


def describe_openvino() -> str:
    return f"OpenVINO {import_openvino().get_version().split('-')[0]}"


class CpuEngine(Engine):
    def __init__(self, graph: Path) -> None:
        openvino = import_openvino()
        core = openvino.Core()
        model = core.read_model(graph.read_bytes())
        optimize_quantization(model, openvino.opset13)
        # By default, OpenVINO computes in bfloat16 where it can, and pins its threads to cores.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(model, "CPU", settings)
        requests = [compiled.create_infer_request() for _ in range(SLOT_COUNT)]
        self._slots = [
            (r, _get_buffers(r, compiled.inputs), _get_buffers(r, compiled.outputs))
            for r in requests
        ]
        cpu_name = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        super().__init__(f"{describe_openvino()} on {cpu_name}")

    def _start_inference(self, slot_index: int, inputs: Inputs) -> Callable[[], NamedArrays]:
        request, input_buffers, output_buffers = self._slots[slot_index]
        for name, value in inputs.items():
            input_buffers[name][:] = value.to_view() if isinstance(value, RawImage) else value
        request.start_async()

        def wait_for_outputs() -> NamedArrays:
            request.wait()
            return {name: buffer.copy() for name, buffer in output_buffers.items()}

        return wait_for_outputs

    def _release_resources(self) -> None:
        self.wait_for_requests()
        self._slots.clear()


def _get_buffers(request: Any, ports: list[Any]) -> dict[str, Array]:
    return {port.any_name: request.get_tensor(port).data[0] for port in ports}
