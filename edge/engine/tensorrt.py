"""Every call to TensorRT. One code path serves versions 10.3 to 11, and TensorRT for RTX."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.common.files import atomic_write, get_cache_directory
from edge.common.progress import report_steps
from edge.engine.gpu import Gpu, import_optional_module


@cache
def _get_logger(api: Any) -> Any:
    return api.Logger(api.Logger.ERROR)  # TensorRT keeps the first logger for the process


class TensorRT:
    def __init__(self, gpu: Gpu | None, use_rtx: bool = False) -> None:
        """Only TensorRT for RTX can build without a `gpu`. Calls need that GPU's context."""
        self._api = import_optional_module("tensorrt_rtx" if use_rtx else "tensorrt")
        version = self._api.__version__
        self.name = f"TensorRT{' for RTX' if use_rtx else ''} {version}"
        if not use_rtx and tuple(map(int, version.split(".")[:2])) < (10, 3):
            raise UserError(f"{self.name} is too old. Upgrade to 10.3 (JetPack 6.1) or later.")
        self.identity = {"builder": self.name, **(gpu.identity if gpu else {"gpu": None})}
        self._uses_timing_cache = not use_rtx  # TensorRT for RTX times nothing while it builds

    def get_cache_path(self, name: str) -> Path:
        """Plans and timings are valid only for the device and the version that made them."""
        key = hashlib.sha256(json.dumps(self.identity).encode()).hexdigest()[:16]
        return get_cache_directory() / "tensorrt" / key / name

    def build_plan(self, graph: Path, allow_tf32: bool, aux_stream_count: int = 0) -> bytes:
        """Return a serialized plan. Types and Q/DQ come from `graph`, as TensorRT 11 requires."""
        api = self._api
        builder = api.Builder(_get_logger(api))
        network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = api.OnnxParser(network, _get_logger(api))
        if not parser.parse(graph.read_bytes()):
            raise UserError(f"{self.name} rejected the graph: {parser.get_error(0)}")

        config = builder.create_builder_config()
        config.profiling_verbosity = api.ProfilingVerbosity.DETAILED  # keeps each layer's types
        config.max_aux_streams = aux_stream_count
        (config.set_flag if allow_tf32 else config.clear_flag)(api.BuilderFlag.TF32)
        timing_cache = self._attach_timing_cache(config) if self._uses_timing_cache else None
        with report_steps(self.name) as report_step:
            config.progress_monitor = monitor = _create_progress_monitor(api, report_step)
            plan = builder.build_serialized_network(network, config)
        if monitor.is_interrupted:
            raise KeyboardInterrupt
        if plan is None:
            raise UserError(f"{self.name} could not build the graph. Its reason is printed above.")
        if timing_cache is not None:
            with atomic_write(self.get_cache_path("timings")) as temporary:
                temporary.write_bytes(timing_cache.serialize())
        return bytes(plan)

    def _attach_timing_cache(self, config: Any) -> Any:
        """Use the stored cache, or an empty one if TensorRT finds it damaged or mismatched."""
        path = self.get_cache_path("timings")
        for data in (path.read_bytes() if path.exists() else b"", b""):
            timing_cache = config.create_timing_cache(data)
            if timing_cache is not None and config.set_timing_cache(timing_cache, False):
                return timing_cache
        return None

    def load_plan(self, plan: bytes) -> "TensorRTBackend | None":
        """Return None if `plan` is for another GPU or version."""
        runtime = self._api.Runtime(_get_logger(self._api))
        engine = runtime.deserialize_cuda_engine(plan)
        return None if engine is None else TensorRTBackend(self._api, runtime, engine)


def _create_progress_monitor(api: Any, report_step: Callable[[str], None]) -> Any:
    class ProgressMonitor(api.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            api.IProgressMonitor.__init__(self)
            self.step_counts: dict[str, int] = {}
            self.is_interrupted = False

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self.step_counts[phase_name] = num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                report_step(f"{phase_name} {step + 1}/{self.step_counts.get(phase_name, '?')}")
            except KeyboardInterrupt:  # it cannot propagate through TensorRT, so cancel the build
                self.is_interrupted = True
            return not self.is_interrupted

        def phase_finish(self, phase_name: str) -> None:
            self.step_counts.pop(phase_name, None)

    return ProgressMonitor()


class TensorRTBackend:
    """A deserialized plan, as the CUDA engine's `DeviceNetwork`."""

    def __init__(self, api: Any, runtime: Any, engine: Any) -> None:
        self._api, self._runtime, self._engine = api, runtime, engine
        self._context = engine.create_execution_context()
        if self._context is None:
            raise UserError(
                "TensorRT could not create an execution context. Its reason is printed above. "
                "If GPU memory is low, close other programs that use it."
            )
        self.input_shapes: dict[str, tuple[int, ...]] = {}
        self.output_shapes: dict[str, tuple[int, ...]] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            is_input = engine.get_tensor_mode(name) == api.TensorIOMode.INPUT
            shapes = self.input_shapes if is_input else self.output_shapes
            shapes[name] = tuple(engine.get_tensor_shape(name))[1:]

    def bind(self, addresses: Mapping[str, int]) -> None:
        for name, address in addresses.items():
            self._context.set_tensor_address(name, address)

    def enqueue(self, stream_handle: int) -> None:
        if not self._context.execute_async_v3(stream_handle):
            raise RuntimeError("TensorRT could not enqueue the network")

    def inspect_layers(self) -> list[Any]:
        """Return the layers that TensorRT runs after fusion, with their tensor types."""
        inspector = self._engine.create_engine_inspector()
        text = inspector.get_engine_information(self._api.LayerInformationFormat.JSON)
        return list(json.loads(text)["Layers"])

    def close(self) -> None:
        self._context = self._engine = self._runtime = None  # released in this order
