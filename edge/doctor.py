"""python -m edge.doctor"""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path

from edge.cli.command import run_command
from edge.common.errors import UserError
from edge.common.machine import describe_cpu, is_jetson
from edge.engine.cpu import describe_openvino
from edge.engine.directory import EngineDirectory
from edge.engine.gpu import get_gpu, import_optional_module, is_gpu_present
from edge.engine.tensorrt import TensorRT
from edge.imaging.preprocess import find_kernel
from edge.inputs.camera_mode import CameraMode
from edge.inputs.csi import list_sensor_modes
from edge.inputs.gstreamer_api import load_gstreamer
from edge.inputs.v4l2_device import list_cameras


def _read_first_line(*command: str, error_message: str) -> str:
    if shutil.which(command[0]):
        process = subprocess.run(command, capture_output=True, text=True, timeout=20)
        if process.returncode == 0 and process.stdout.strip():
            return process.stdout.strip().splitlines()[0]
    raise UserError(error_message)


def _check_gpu() -> str:
    if not is_gpu_present():
        raise UserError("There is no NVIDIA GPU, so tracking runs on the CPU.")
    return get_gpu().name


def _check_driver() -> str:
    if (release := Path("/etc/nv_tegra_release")).exists():
        return release.read_text().split(",")[0].strip("# ")
    query = "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"
    return _read_first_line(*query, error_message="Install NVIDIA's driver, then check nvidia-smi.")


def _check_pycuda() -> str:
    import_optional_module("pycuda.driver")
    return str(import_optional_module("pycuda").VERSION_TEXT)


def _check_cuda_bindings() -> str:
    import_optional_module("cuda.bindings.driver")
    return "cuda-bindings is installed"


def _check_kernel() -> str:
    if not (path := find_kernel()):
        raise UserError("Not built. Install the CUDA toolkit, then run make install.")
    return str(path)


def _check_power_mode() -> str:
    mode = _read_first_line("nvpmodel", "-q", error_message="Unknown. Try sudo nvpmodel -q.")
    return mode if "MAXN" in mode else f"{mode}. docs/jetson.md says how to raise it."


def _format_modes(modes: Iterable[CameraMode]) -> Iterator[str]:
    for (code, (width, height)), group in groupby(modes, lambda mode: (mode.format, mode.size)):
        yield f"  {code}:{width}x{height} " + " ".join(f"@{mode.frame_rate:.4g}" for mode in group)


def _check_cameras() -> str:
    lines: list[str] = []
    for device in list_cameras():
        modes = [*_format_modes(device.readable_modes)] or ["  no readable format"]
        lines += [f"{device.path} ({device.name})", *modes]
    with suppress(UserError):  # at the first sensor that does not exist
        for sensor_id in count() if is_jetson() else ():
            lines += [f"csi:{sensor_id}", *_format_modes(list_sensor_modes(sensor_id))]
    lines += [
        f"{path} is not accessible. Run sudo usermod -aG video $USER, and log in again."
        for path in Path("/dev").glob("video*")
        if not os.access(path, os.R_OK | os.W_OK)
    ]
    if not lines:
        raise UserError("None found. Plug one in, or try python -m edge.run --demo.")
    return "\n".join(lines)


def main() -> None:
    """List what this machine has, and the fix for each thing that it lacks."""
    gpu_checks: dict[str, Callable[[], str]] = {
        "Driver": _check_driver,
        "TensorRT": lambda: TensorRT(None).name,
        "pycuda": _check_pycuda,
        "CUDA graphs": _check_cuda_bindings,
        "Kernel": _check_kernel,
    }
    checks: dict[str, Callable[[], str]] = {
        "Engine": lambda: EngineDirectory.open().describe(),
        "CPU": lambda: f"{describe_cpu()}, {describe_openvino()}",
        "GPU": _check_gpu,
        **(gpu_checks if is_gpu_present() else {}),
        **({"Power mode": _check_power_mode} if is_jetson() else {}),
        "GStreamer": lambda: load_gstreamer().version_string().decode(),
        "Cameras": _check_cameras,
    }
    for name, check in checks.items():
        try:
            mark, text = "ok", check()
        except UserError as error:
            mark, text = "--", str(error)
        print(f"{mark}  {name:<13}" + text.replace("\n", "\n" + " " * 17))


if __name__ == "__main__":
    run_command(main)
