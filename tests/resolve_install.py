"""Resolves exactly what `make install` asks pip for, on each supported platform.

pip cannot resolve for another platform's environment markers, so this uses uv.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import tomllib
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


class Platform(NamedTuple):
    name: str
    kernel_release: str
    python: str
    wheel_tag: str
    cuda_major: int

    @property
    def is_jetson(self):
        return "tegra" in self.kernel_release


PLATFORMS = [
    Platform("JetPack 6.2", "5.15.148-tegra", "3.10", "aarch64-manylinux_2_35", 12),
    Platform("JetPack 7.2", "6.8.12-tegra", "3.12", "aarch64-manylinux_2_39", 13),
    Platform("Desktop, CUDA 12", "6.8.0-generic", "3.14", "x86_64-manylinux_2_39", 12),
    Platform("Desktop, CUDA 13", "6.8.0-generic", "3.14", "x86_64-manylinux_2_39", 13),
]


def list_pip_arguments(platform):
    variables = f"JETSON={'tegra' * platform.is_jetson} CUDA_MAJOR={platform.cuda_major} GPU=yes"
    command = ["make", "--dry-run", "--always-make", "install", *variables.split()]
    for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines():
        if "pip install" in line:
            yield from (word for word in shlex.split(line)[2:] if not word.startswith("-"))


def expand_requirement(text, platform):
    """Replace this project with its dependencies, and apply the markers that uv cannot set."""
    requirement = Requirement(re.sub(r"^\.", PROJECT["name"], text))
    if requirement.name == PROJECT["name"]:
        extras = (PROJECT["optional-dependencies"][extra] for extra in requirement.extras)
        for group in (PROJECT["dependencies"], *extras):
            for dependency in group:
                yield from expand_requirement(dependency, platform)
    elif "platform_release" not in text:
        yield text
    elif requirement.marker.evaluate({"platform_release": platform.kernel_release}):
        yield text.partition(";")[0]


def resolve_versions(platform):
    requirements = {
        r for a in list_pip_arguments(platform) for r in expand_requirement(a, platform)
    }
    # TensorRT's package is a stub that downloads its libraries from NVIDIA, so it has no metadata.
    requirements = {r for r in requirements if not r.startswith("tensorrt-cu")}
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--system-certs"]
    command += ["--python-version", platform.python, "--python-platform", platform.wheel_tag]
    command += ["--only-binary", ":all:", "--no-binary", "pycuda"]
    output = subprocess.check_output(command, input="\n".join(requirements), text=True)
    return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", output))


def check_platform(platform):
    versions = resolve_versions(platform)
    assert versions["cuda-bindings"].startswith(f"{platform.cuda_major}.") and "pycuda" in versions
    # The CUDA runtime that torch brings with it, if any
    runtimes = [v.split(".")[0] for name, v in versions.items() if "nvidia-cuda-runtime" in name]
    if platform.is_jetson:
        assert versions["numpy"].startswith("1.") and "opencv-python" not in versions
        assert not runtimes
    else:
        assert runtimes == [str(platform.cuda_major)]
        assert f"tensorrt-cu{platform.cuda_major}>=10.3" in list_pip_arguments(platform)
    print(f"{platform.name}:", *(f"{n} {versions[n]}," for n in ("numpy", "torch")), "resolved")


if __name__ == "__main__":
    for platform in PLATFORMS:
        check_platform(platform)
