"""python bench/trtexec.py"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from stock_runners import export_plain

from edge.cli.command import run_command
from edge.common.errors import UserError
from edge.model.weights import choose_weights


def main() -> None:
    """Time a plain ONNX export of paper with NVIDIA's trtexec, including transfers."""
    if not (program := shutil.which("trtexec", path=f"{os.environ['PATH']}:/usr/src/tensorrt/bin")):
        raise UserError("trtexec is not installed.")
    # TensorRT 11 has no --fp16, and excludes transfers by default.
    usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    flag = "--includeDataTransfers" if "--includeDataTransfers" in usage else "--fp16"
    with tempfile.TemporaryDirectory() as temporary:
        graph = export_plain(choose_weights("paper", None).network, Path(temporary, "paper.onnx"))
        log = subprocess.run([program, f"--onnx={graph}", flag], capture_output=True, text=True)
    print("\n".join(log.stdout.splitlines()[-20:]))
    if log.returncode:
        raise UserError(f"trtexec failed: {log.stderr[-2000:]}")


if __name__ == "__main__":
    run_command(main, extra="bench")
