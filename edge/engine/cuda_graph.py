"""CUDA graph capture, which pycuda lacks."""

import logging
from collections.abc import Callable
from typing import Any

from edge.engine.gpu import import_optional_module

logger = logging.getLogger(__name__)


class CudaGraph:
    """Work on a stream with fixed addresses, launched as one graph if it can be captured."""

    def __init__(self, stream: Any, enqueue: Callable[[], None]) -> None:
        self._driver = import_optional_module("cuda.bindings.driver")
        self._stream = self._driver.CUstream(stream.handle)
        self._enqueue = enqueue
        enqueue()  # the first run allocates and synchronizes, which a capture forbids
        stream.synchronize()
        self._executable = self._capture_graph()
        if self._executable is None:
            logger.warning("CUDA graph capture failed, so kernels are launched individually.")

    @property
    def is_captured(self) -> bool:
        return self._executable is not None

    def _capture_graph(self) -> Any:
        driver = self._driver
        success = driver.CUresult.CUDA_SUCCESS
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        if driver.cuStreamBeginCapture(self._stream, mode)[0] != success:
            return None
        is_complete = False
        try:
            self._enqueue()
            is_complete = True
        except Exception as error:  # the same call has just succeeded, so capture is the cause
            logger.debug(f"While capturing: {error}")
        finally:
            status, graph = driver.cuStreamEndCapture(self._stream)
        if status != success:
            return None
        status, executable = driver.cuGraphInstantiate(graph, 0) if is_complete else (None, None)
        driver.cuGraphDestroy(graph)
        return executable if status == success else None

    def launch(self) -> None:
        if self._executable is None:
            self._enqueue()
            return
        (status,) = self._driver.cuGraphLaunch(self._executable, self._stream)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"The CUDA graph did not launch: {status}")

    def close(self) -> None:
        if self._executable is not None:
            self._driver.cuGraphExecDestroy(self._executable)
            self._executable = None
