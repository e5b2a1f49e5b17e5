"""make gpu-report"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from edge.cli.command import run_command
from edge.cli.options import File
from edge.cli.terminal import print_status
from edge.common.files import check_can_write
from edge.engine.target import TargetName

ESSENTIAL_SECONDS = 180
STEP_TIMEOUT_SECONDS = 3600
_MAX_OUTPUT_LENGTH = 12_000


class Step(NamedTuple):
    title: str
    arguments: list[str]  # for Python


def list_essential_steps(target: TargetName) -> list[Step]:
    """Does the kernel match the CPU, does the plan give the right poses, and how fast is it?"""
    return [
        Step("Machine", ["-m", "edge.doctor"]),
        Step("Preprocessing kernel", ["-m", "pytest", "-q", "tests/test_gpu.py", "-k", "kernel"]),
        Step("The shipped engine", ["bench/inspect_plan.py", "--target", target]),
    ]


def list_further_steps(target: TargetName, temporary: str) -> list[Step]:
    steps = [
        Step("GPU tests", ["-m", "pytest", "-q", "tests/test_gpu.py"]),
        Step("Latency", ["bench/latency.py", "--all", "--target", target]),
        Step("Interfaces", ["bench/interfaces.py"]),
        Step("trtexec on a plain export of paper", ["bench/trtexec.py"]),
    ]
    build = ["-m", "edge.build", "--model", "paper", "--frames", "8", "--no-make-default"]
    return [
        *steps,
        Step("Building paper at INT8", [*build, "--target", target, "--out", temporary]),
        Step("Its plan", ["bench/inspect_plan.py", "--target", target, "--engine", temporary]),
    ]


def run_step(step: Step, timeout: float) -> str:
    """Return a report section. The step has its own process, so a crash or hang ends only it."""
    print_status(step.title)
    start, command = time.monotonic(), [sys.executable, "-u", *step.arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as process:
        try:
            output, status = process.communicate(timeout=timeout)[0], ""
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, KeyboardInterrupt):
                raise
            output, status = process.communicate()[0], "timed out"
    status = status or (
        f"failed with status {process.returncode}" if process.returncode else "passed"
    )
    text = output.decode(errors="replace").strip()[-_MAX_OUTPUT_LENGTH:]
    return f"## {step.title}: {status} ({time.monotonic() - start:.0f} s)\n\n```\n{text}\n```\n\n"


def main(
    out: File = Path("gpu-report.md"),
    quick: bool = False,
    target: TargetName = "tensorrt",
    overwrite: bool = False,
) -> None:
    """Run the GPU tests and benchmarks from the checkout, and write one report.

    Args:
        out: The report, which is complete after every step.
        quick: Stop after the essential steps, which take at most three minutes.
        target: Which TensorRT to use.
        overwrite: Replace the report if it exists.
    """
    check_can_write([out], overwrite)
    with out.open("w", buffering=1) as report, tempfile.TemporaryDirectory() as temporary:
        report.write("# GPU report\n\n")
        deadline = time.monotonic() + ESSENTIAL_SECONDS
        for step in list_essential_steps(target):
            report.write(run_step(step, max(deadline - time.monotonic(), 1)))
        print_status(f"The essential results are in {out}")
        for step in [] if quick else list_further_steps(target, temporary):
            report.write(run_step(step, STEP_TIMEOUT_SECONDS))


if __name__ == "__main__":
    run_command(main, extra="bench")
