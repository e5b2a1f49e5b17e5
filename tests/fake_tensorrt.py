"""A test double for TensorRT's Python API, with OpenVINO computing the network.

It checks plan caching and our settings. It is no evidence that a GPU path works.
"""

import json
from types import SimpleNamespace

import numpy as np
from fake_cuda import get_memory_view

from edge.engine.cpu import CpuEngine
from edge.engine.directory import SHIPPED_ENGINE

_SHAPES = {
    "view": (1, 192, 192, 3),
    "points": (1, 17, 3),
    "confidence": (1, 17),
    "presence": (1, 1),
}


class FakeTensorRT:
    __version__ = "10.3.0"
    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    ProfilingVerbosity = SimpleNamespace(DETAILED=2)
    BuilderFlag = SimpleNamespace(TF32="TF32")
    TensorIOMode = SimpleNamespace(INPUT="input")
    IProgressMonitor = object
    Logger = type("Logger", (), {"ERROR": 1, "__init__": lambda self, level: None})

    def __init__(self, gpu):
        self.gpu, self.builds, self.loaded_plans = gpu, [], []
        self.cpu_engine = CpuEngine(SHIPPED_ENGINE / "model.onnx")

    def Builder(self, logger):
        return self

    Runtime = Builder

    def OnnxParser(self, network, logger):
        return SimpleNamespace(parse=lambda graph: True)

    def create_network(self, flags):
        return None

    def create_builder_config(self):
        flags, device = set(), json.dumps(self.gpu.identity).encode()
        config = SimpleNamespace(flags=flags, set_flag=flags.add, clear_flag=flags.discard)

        def set_timing_cache(cache, ignore_mismatch):
            config.timings = cache.data
            return cache.data in (b"", device)

        config.create_timing_cache = lambda data: SimpleNamespace(
            data=data, serialize=lambda: device
        )
        config.set_timing_cache = set_timing_cache
        return config

    def build_serialized_network(self, network, config):
        self.builds.append(config)
        return b"plan with %d auxiliary streams" % config.max_aux_streams

    def deserialize_cuda_engine(self, plan):
        self.loaded_plans.append(plan)
        if not plan.startswith(b"plan"):
            return None
        return SimpleNamespace(
            num_io_tensors=len(_SHAPES),
            get_tensor_name=list(_SHAPES).__getitem__,
            get_tensor_shape=_SHAPES.get,
            get_tensor_mode=lambda name: "input" if name == "view" else "output",
            create_execution_context=self._create_context,
        )

    def _create_context(self):
        tensors = {}

        def set_tensor_address(name, address):
            dtype = np.uint8 if name == "view" else np.float32
            tensors[name] = get_memory_view(address, np.prod(_SHAPES[name]), dtype).reshape(
                _SHAPES[name]
            )

        def run_network():
            for name, values in self.cpu_engine.infer({"view": tensors["view"]}).items():
                tensors[name][:] = values

        return SimpleNamespace(
            set_tensor_address=set_tensor_address,
            execute_async_v3=lambda stream: self.gpu.record_call("network", run_network) or True,
        )
