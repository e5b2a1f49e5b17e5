"""Selects the device and library that an engine is built for and runs on."""

import logging
from dataclasses import dataclass
from typing import Literal, get_args

from edge.common.errors import UserError
from edge.common.machine import describe_cpu
from edge.engine.gpu import Gpu, get_gpu, import_optional_module, is_gpu_present
from edge.engine.tensorrt import TensorRT

logger = logging.getLogger(__name__)

TargetName = Literal["auto", "tensorrt", "tensorrt-rtx", "cpu"]


@dataclass(frozen=True)
class Target:
    """With no `gpu`, inference runs on OpenVINO, and `tensorrt` can only build a plan."""

    gpu: Gpu | None = None
    tensorrt: TensorRT | None = None

    def describe(self) -> str:
        if not self.tensorrt:
            return describe_cpu()
        return self.tensorrt.name + (f" on {self.gpu.name}" if self.gpu else ", without a GPU")


def select_target(name: TargetName, for_build: bool = False) -> Target:
    """Tracking with "auto" falls back to the CPU if the GPU is unusable, but a build stops."""
    if name not in get_args(TargetName):
        raise UserError(f"`target` is {name!r}; expected one of {', '.join(get_args(TargetName))}.")
    if name == "cpu" or (name == "auto" and not is_gpu_present()):
        return Target()
    if not is_gpu_present():
        if for_build:
            return Target(None, TensorRT(None, use_rtx=True))
        raise UserError("There is no NVIDIA GPU. Set `target` to cpu.")
    try:
        gpu = get_gpu()
        import_optional_module("cuda.bindings.driver")
        return Target(gpu, TensorRT(gpu, use_rtx=name == "tensorrt-rtx"))
    except UserError as error:
        if for_build or name != "auto":
            raise UserError(f"{error}\nTo use the CPU instead, set `target` to cpu.") from None
        logger.warning(f"Using the CPU although there is an NVIDIA GPU. {error}")
        return Target()
