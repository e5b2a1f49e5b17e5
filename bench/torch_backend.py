"""PyTorch in TensorRT's place, to test and time the CUDA engine where TensorRT cannot run."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace

import torch

from edge.model.network import Tensors


class TorchBackend:
    """A `DeviceNetwork` that reads and writes the engine's own device memory."""

    def __init__(self, module: Callable[[torch.Tensor], Tensors], size: tuple[int, int]) -> None:
        self._module, self._stream_handle = module, 0
        view = torch.zeros(1, *size[::-1], 3, dtype=torch.uint8, device="cuda")
        with torch.no_grad():
            outputs = module(view)
        self.input_shapes = {"view": tuple(view.shape[1:])}
        self.output_shapes = {name: tuple(tensor.shape[1:]) for name, tensor in outputs.items()}

    def bind(self, addresses: Mapping[str, int]) -> None:
        self._tensors = {}
        for shapes, type_code in ((self.input_shapes, "|u1"), (self.output_shapes, "<f4")):
            for name, shape in shapes.items():
                data = addresses[name], False
                interface = {"shape": (1, *shape), "data": data, "typestr": type_code, "version": 2}
                memory = SimpleNamespace(__cuda_array_interface__=interface)
                self._tensors[name] = torch.as_tensor(memory, device="cuda")

    def enqueue(self, stream_handle: int) -> None:
        # PyTorch's allocator keeps a pool for each stream, and must not grow it during a capture.
        run_count = 1 if stream_handle == self._stream_handle else 3
        self._stream_handle = stream_handle
        with torch.no_grad(), torch.cuda.stream(torch.cuda.ExternalStream(stream_handle)):
            for _ in range(run_count):
                for name, values in self._module(self._tensors["view"]).items():
                    self._tensors[name].copy_(values)

    def close(self) -> None:
        self._tensors.clear()
