"""Detects an NVIDIA GPU, imports its libraries and holds its context."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.common.machine import is_jetson

_NVIDIA_VENDOR_ID, _DISPLAY_CLASS = "0x10de", "0x03"
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"))


def is_gpu_present() -> bool:
    """Look for the hardware, so that a GPU without a driver is detected too."""
    if is_jetson() or any(map(Path.exists, _DRIVER_FILES)):
        return True
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR_ID)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in Path("/sys/bus/pci/devices").glob("*")
    )


def import_optional_module(name: str) -> Any:
    """Import a GPU library, or raise a UserError that says how to install it."""
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        if "libcuda." in str(error):
            raise UserError(
                "The NVIDIA driver is missing. Install it and check nvidia-smi."
            ) from None
        fixes = {
            "tensorrt_rtx": "pip install -e '.[rtx]'",
            "torch_tensorrt": "pip install -e '.[stock]'",
        }
        if is_jetson():
            fixes["tensorrt"] = "sudo apt install nvidia-jetpack && make install"
        fix = fixes.get(name, "make install")
        raise UserError(f"{name} cannot be loaded ({error}). In the checkout, run: {fix}") from None


class Gpu:
    """The first GPU's primary context, which TensorRT and PyTorch also use."""

    def __init__(self) -> None:
        self.cuda = cuda = import_optional_module("pycuda.driver")
        try:
            cuda.init()
            device = cuda.Device(0)
            self._context = device.retain_primary_context()
        except cuda.Error as error:
            raise UserError(f"CUDA did not start ({error}). Check nvidia-smi.") from None
        self.name = "{} (sm_{}{})".format(device.name(), *device.compute_capability())
        # Every Orin module has the same name, so the name alone does not identify the device.
        self.identity = {
            "gpu": self.name,
            "multiprocessors": device.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT),
            "memory_gib": round(device.total_memory() / 2**30),
        }

    @contextmanager
    def activate_context(self) -> Iterator[None]:
        """Make the context current on the calling thread, and restore the previous one after."""
        self._context.push()
        try:
            yield
        finally:
            self.cuda.Context.pop()


@cache
def get_gpu() -> Gpu:
    """Return the one instance. pycuda detaches the shared context when a `Gpu` is collected."""
    return Gpu()
