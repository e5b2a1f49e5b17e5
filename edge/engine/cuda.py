"""The CUDA-stream engine, which runs any `DeviceNetwork`.

    host      copy each input's region of interest into a slot's pinned memory
    upload    pinned memory → device memory; skipped if the kernel reads mapped memory
    compute   one graph: preprocessing kernel → network → outputs to pinned memory

With two slots, one frame is copied and uploaded while the previous one is computed.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from edge.common.arrays import Array
from edge.engine.base import SLOT_COUNT, Engine, Inputs, NamedArrays
from edge.engine.cuda_graph import CudaGraph
from edge.engine.cuda_input import InputBuffer, load_kernel
from edge.engine.gpu import Gpu
from edge.geometry.remap import ROTATIONS
from edge.imaging.preprocess import RawImage

_ALIGNMENT = 64  # floats; TensorRT requires each tensor on a 256-byte boundary
_MAX_INPUT_KINDS = len(ROTATIONS) + 4  # a search's tables, the table in use, and plain views


class DeviceNetwork(Protocol):
    """A network with uint8 inputs and float32 outputs. Shapes have no batch axis."""

    input_shapes: dict[str, tuple[int, ...]]
    output_shapes: dict[str, tuple[int, ...]]

    def bind(self, addresses: Mapping[str, int]) -> None: ...
    def enqueue(self, stream_handle: int) -> None: ...
    def close(self) -> None: ...


@dataclass
class _FrameBuffers:
    """One slot's memory and graph for one kind of input, created when that kind first arrives."""

    inputs: dict[str, InputBuffer]
    outputs: Array
    uploaded_event: Any
    finished_event: Any
    graph: CudaGraph


class CudaEngine(Engine):
    def __init__(self, gpu: Gpu, network: DeviceNetwork, backend_name: str) -> None:
        super().__init__(f"{backend_name} on {gpu.name}")
        self.network, self._gpu, self._cuda = network, gpu, gpu.cuda
        self.use_mapped_memory = False
        self._buffers: dict[Hashable, list[_FrameBuffers]] = {}
        # All outputs share one allocation, so that one copy downloads them.
        self._output_slices: dict[str, slice] = {}
        self._output_length = 0
        for name, shape in network.output_shapes.items():
            start, length = self._output_length, math.prod(shape)
            self._output_slices[name] = slice(start, start + length)
            self._output_length += math.ceil(length / _ALIGNMENT) * _ALIGNMENT
        with gpu.activate_context():
            self._upload_stream, self._compute_stream = self._cuda.Stream(), self._cuda.Stream()
            self._device_outputs = self._cuda.mem_alloc(4 * self._output_length)
            self._device_inputs = {
                name: self._cuda.mem_alloc(math.prod(shape))
                for name, shape in network.input_shapes.items()
            }
            addresses = {name: int(memory) for name, memory in self._device_inputs.items()}
            for name, span in self._output_slices.items():
                addresses[name] = int(self._device_outputs) + 4 * span.start
            network.bind(addresses)
            self._kernel = load_kernel(self._cuda)

    @property
    def uses_graphs(self) -> bool:
        return all(slot.graph.is_captured for slots in self._buffers.values() for slot in slots)

    def _start_inference(self, slot_index: int, inputs: Inputs) -> Callable[[], NamedArrays]:
        if self._kernel is None:
            inputs = {k: v.to_view() if isinstance(v, RawImage) else v for k, v in inputs.items()}
        with self._gpu.activate_context():
            slot = self._get_slots(inputs)[slot_index]
            for name, value in inputs.items():
                slot.inputs[name].write(value, self._upload_stream)
            if not self.use_mapped_memory:
                slot.uploaded_event.record(self._upload_stream)
                self._compute_stream.wait_for_event(slot.uploaded_event)
            slot.graph.launch()
            slot.finished_event.record(self._compute_stream)
        return partial(self._wait_for_outputs, slot)

    def _wait_for_outputs(self, slot: _FrameBuffers) -> NamedArrays:
        with self._gpu.activate_context():
            slot.finished_event.synchronize()
        values, shapes = np.array(slot.outputs), self.network.output_shapes
        return {
            name: values[span].reshape(shapes[name]) for name, span in self._output_slices.items()
        }

    def _get_slots(self, inputs: Inputs) -> list[_FrameBuffers]:
        raw = [(k, v.table, v.pixel_format) for k, v in inputs.items() if isinstance(v, RawImage)]
        key = self.use_mapped_memory, *raw
        if key not in self._buffers:
            if len(self._buffers) == _MAX_INPUT_KINDS:
                self.wait_for_requests()
                self._free_buffers(next(iter(self._buffers)))
            self._buffers[key] = [self._create_slot(inputs) for _ in range(SLOT_COUNT)]
        return self._buffers[key]

    def _create_slot(self, inputs: Inputs) -> _FrameBuffers:
        cuda, stream = self._cuda, self._compute_stream
        buffers = {k: InputBuffer(cuda, v, self.use_mapped_memory) for k, v in inputs.items()}
        outputs = cuda.pagelocked_empty(self._output_length, np.float32)

        def enqueue() -> None:
            for name, buffer in buffers.items():
                buffer.enqueue_preprocessing(self._kernel, int(self._device_inputs[name]), stream)
            self.network.enqueue(stream.handle)
            cuda.memcpy_dtoh_async(outputs, self._device_outputs, stream)

        uploaded, finished = (cuda.Event(cuda.event_flags.DISABLE_TIMING) for _ in range(2))
        return _FrameBuffers(buffers, outputs, uploaded, finished, CudaGraph(stream, enqueue))

    def _free_buffers(self, key: Hashable) -> None:
        # pycuda frees memory with its last reference, so graphs that point into it close first.
        for slot in self._buffers.pop(key):
            slot.graph.close()

    def _release_resources(self) -> None:
        with self._gpu.activate_context():
            self._upload_stream.synchronize()
            self._compute_stream.synchronize()
            self.wait_for_requests()
            self._requests.clear()
            for key in list(self._buffers):
                self._free_buffers(key)
            self.network.close()
            self._device_inputs.clear()
            self._device_outputs = self._kernel = None
            self._upload_stream = self._compute_stream = None
