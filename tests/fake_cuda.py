"""Doubles for pycuda and the graph API, on host memory.

They check our bookkeeping and the order of our calls. They are no evidence that a GPU path works.
"""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as real

OK = real.CUresult.CUDA_SUCCESS


def get_memory_view(address, count, dtype=np.uint8):
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(int(address)), dtype)


class Memory(np.ndarray):
    def __int__(self):
        return self.ctypes.data

    def get_device_pointer(self):
        return int(self)


class FakeGpu:
    name = "a test double"

    def __init__(self, kernel, can_capture=True):
        self.cuda, self.can_capture = self, can_capture
        self.identity = {"gpu": self.name, "multiprocessors": 8, "memory_gib": 8}
        self.host_alloc_flags, self.event_flags = (
            SimpleNamespace(DEVICEMAP=2),
            SimpleNamespace(DISABLE_TIMING=2),
        )
        self.kernel, self.calls, self.depth, self.captured_calls, self.graphs = (
            kernel,
            [],
            0,
            None,
            0,
        )
        self.graph_api = SimpleNamespace(
            CUstream=int,
            CUresult=real.CUresult,
            CUstreamCaptureMode=real.CUstreamCaptureMode,
            cuStreamBeginCapture=self._begin,
            cuStreamEndCapture=self._end,
            cuGraphInstantiate=self._instantiate,
            cuGraphDestroy=lambda graph: None,
            cuGraphExecDestroy=self._destroy,
            cuGraphLaunch=self._launch,
        )

    @contextmanager
    def activate_context(self):
        self.depth += 1
        yield
        self.depth -= 1

    def record_call(self, name, function=lambda: None):
        assert self.depth, f"{name} was called with no current context"
        if self.captured_calls is not None:
            return self.captured_calls.append(function)
        self.calls.append(name)
        return function()

    def _begin(self, stream, mode):
        self.captured_calls = []
        return (OK,)

    def _end(self, stream):
        graph, self.captured_calls = self.captured_calls, None
        return (
            OK if self.can_capture else real.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            graph,
        )

    def _instantiate(self, graph, flags):
        self.graphs += 1
        return OK, graph

    def _destroy(self, graph):
        self.graphs -= 1

    def _launch(self, graph, stream):
        self.record_call("graph", lambda: [function() for function in graph])
        return (OK,)

    def Stream(self):
        return SimpleNamespace(
            handle=1,
            synchronize=lambda: self.record_call("sync"),
            wait_for_event=lambda _: self.record_call("wait"),
        )

    def Event(self, flags):
        return SimpleNamespace(
            record=lambda _: self.record_call("record"),
            synchronize=lambda: self.record_call("sync"),
        )

    def mem_alloc(self, size):
        return self.record_call("allocate", lambda: Memory(size, np.uint8))

    def pagelocked_empty(self, count, dtype, mem_flags=0):
        return self.mem_alloc(count * np.dtype(dtype).itemsize).view(dtype, np.ndarray)

    def to_device(self, array):
        self.memcpy_htod_async(memory := self.mem_alloc(array.nbytes), array, None)
        return memory

    def memcpy_htod_async(self, destination, array, stream):
        self.record_call(
            "upload", lambda: ctypes.memmove(int(destination), array.ctypes.data, array.nbytes)
        )

    def memcpy_dtoh_async(self, array, source, stream):
        self.record_call(
            "download", lambda: ctypes.memmove(array.ctypes.data, int(source), array.nbytes)
        )

    def memcpy_dtod_async(self, destination, source, size, stream):
        self.record_call("copy", lambda: ctypes.memmove(int(destination), int(source), size))

    def module_from_file(self, path):
        return self

    def get_function(self, name):
        return self

    def prepare(self, types):
        assert [{"P": ctypes.c_void_p, "i": ctypes.c_int}[t] for t in types] == self.kernel.argtypes
        return self

    def prepared_async_call(self, grid, block, stream, *arguments):
        assert grid[0] * block[0] >= arguments[-2] and grid[1] * block[1] >= arguments[-1]
        self.record_call("kernel", lambda: self.kernel(*arguments))


class EchoNetwork:
    """Returns its view as floats, so that a test sees exactly what the pipeline fed it."""

    def __init__(self, gpu, size):
        self.gpu, self.count = gpu, size[0] * size[1] * 3
        self.input_shapes = {"view": (*size, 3)}
        self.output_shapes = {"scalar": (1,), "echo": (*size, 3)}

    def bind(self, addresses):
        assert (addresses["echo"] - addresses["scalar"]) % 256 == 0
        self.view = get_memory_view(addresses["view"], self.count)
        self.echo = get_memory_view(addresses["echo"], self.count, np.float32)

    def enqueue(self, stream):
        self.gpu.record_call("network", lambda: np.copyto(self.echo, self.view))

    def close(self):
        self.gpu.record_call("close")
