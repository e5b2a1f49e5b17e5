"""The hardware and library versions that a measurement was made with."""

import platform
import re
from importlib import metadata
from pathlib import Path

import cv2

_PACKAGES = (
    "segdepth-edge", "numpy", "openvino", "torch", "onnxruntime", "tensorrt", "tensorrt-rtx",
    "torch-tensorrt", "pycuda", "cuda-bindings",
)  # fmt: skip


def is_jetson() -> bool:
    return "tegra" in platform.release()


def describe_cpu() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    features = [name for name in ("avx2", "avx512_vnni", "avx_vnni", "asimddp") if name in cpuinfo]
    core_count = len(re.findall(r"^processor", cpuinfo, re.MULTILINE))
    details = ", ".join([f"{core_count} cores", *features])
    return f"{model[1] if model else platform.machine()} ({details})"


def get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "opencv": cv2.__version__}
    for name in _PACKAGES:
        for distribution in metadata.distributions(name=name):
            versions.setdefault(name, distribution.version)
    return versions
