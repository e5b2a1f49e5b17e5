import json
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge.common.parallel import parallel_map
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.imaging.frame import PixelFormat

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"

LENSES = [
    Lens.create_ideal((640, 480), 200, 300),
    XR_EGOPOSE,
    Lens.create_ideal((3840, 2160), 180, 1900),
]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the validation data is not here")


def get_arguments(module, *options):
    start = [str(ROOT / module)] if module.endswith(".py") else ["-m", module]
    return [sys.executable, *start, *map(str, options)]


def run_command(module, *options, status=0, **popen_options):
    process = subprocess.run(
        get_arguments(module, *options), capture_output=True, text=True, **popen_options
    )
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


def get_refusal(module, *options, **popen_options):
    """Return the message of a command that must fail with a user error."""
    return run_command(module, *options, status=2, **popen_options).stderr.partition("error: ")[2]


def call_in_subprocess(function, *arguments):
    """For rendering: once Mesa has loaded its LLVM, importing Triton's crashes the process."""
    return next(parallel_map(function, *([value] for value in arguments), worker_count=1))


def wait_until(condition, timeout=10):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def parse_records(text):
    return [json.loads(line) for line in text.splitlines()]


def convert_pixel_format(bgr, pixel_format):
    if pixel_format in (PixelFormat.BGR, PixelFormat.GREY):
        return bgr if pixel_format is PixelFormat.BGR else cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    luma, chroma = np.split(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), [len(bgr)])
    pairs = chroma.reshape(2, -1).T.reshape(len(bgr) // 2, -1)
    return (
        np.vstack([luma, pairs])
        if pixel_format is PixelFormat.NV12
        else np.dstack([luma, pairs.repeat(2, 0)])
    )


def create_noise_image(size, pixel_format, seed=0):
    noise = np.random.default_rng(seed).integers(256, size=(200, 300, 3), dtype=np.uint8)
    return convert_pixel_format(cv2.resize(noise, size), pixel_format)


def assert_matches_cpu_view(view, raw_image):
    difference = view.astype(float) - raw_image.to_view()
    assert abs(difference).max() <= 2 and abs(difference.mean()) < 0.3


def get_mean_distance(first, second):
    return np.linalg.norm(np.subtract(first, second), axis=-1).mean()


def write_bvh(path, seed=0, splay=0.0):
    """Write eight frames of small random motion on a Mixamo-named skeleton."""

    def format_chain(names, offsets, inner=""):
        for name, offset in reversed(list(zip(names, offsets, strict=True))):
            inner = inner or "End Site { OFFSET 0 0 5 }"
            offset_text = " ".join(map(str, offset))
            header = f"JOINT mixamorig:{name} {{ OFFSET {offset_text}\nCHANNELS 3 {channels}\n"
            inner = f"{header}{inner}\n}}\n"
        return inner

    channels = "Zrotation Xrotation Yrotation"
    arms = legs = ""
    for side, x in (("Left", 1), ("Right", -1)):
        names = [side + part for part in ("Shoulder", "Arm", "ForeArm", "Hand")]
        arms += format_chain(
            names, [(5 * x, 10, 0), (12 * x, 0, 0), (28 * x, 0, 0), (26 * x, 0, 0)]
        )
        names = [side + part for part in ("UpLeg", "Leg", "Foot", "ToeBase")]
        legs += format_chain(names, [(9 * x, -5, 0), *[(splay * x, -42, 0)] * 2, (0, -6, 13)])
    head = format_chain(["Neck", "Head"], [(0, 15, 0), (0, 7, 0)])
    spine = format_chain(["Spine", "Spine1", "Spine2"], [(0, 11, 0)] * 3, head + arms)
    root = f"ROOT Hips {{ OFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition {channels}\n"
    motion = np.random.default_rng(seed).normal(0, 7 if seed else 0, (8, 3 + 3 * 22))
    rows = "\n".join(" ".join(f"{value:.2f}" for value in row) for row in motion)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"HIERARCHY\n{root}{spine}{legs}}}\nMOTION\nFrames: 8\nFrame Time: 0.1\n{rows}\n"
    )
    return path
