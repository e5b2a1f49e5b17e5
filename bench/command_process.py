"""Runs edge.run as a user would, for the benchmarks that measure it from outside."""

import os
import subprocess
import sys
from pathlib import Path


def start_tracking(*options: object) -> subprocess.Popen[bytes]:
    """Start edge.run, with JSON Lines on its standard output."""
    command = [sys.executable, "-m", "edge.run", "--jsonl", "-", *map(str, options)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def get_resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    page_count = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6
