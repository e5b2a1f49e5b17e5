"""Runs inside the virtual machine, where /dev/video0 is Linux's `vivid` driver."""

import fcntl
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import cv2

from edge import UserError
from edge.imaging.preprocess import to_bgr
from edge.inputs.camera_mode import choose_mode
from edge.inputs.factory import open_camera
from edge.inputs.v4l2_capture import V4l2Capture
from edge.inputs.v4l2_device import query_device

RUN = [sys.executable, "-m", "edge.run", "--camera", "/dev/video0", "--rotate", "0"]
DISCONNECT, INJECT_BUFFER_ERROR = 0x00F0F000 + 65, 0x00F0F000 + 66  # vivid's controls
SET_CONTROL = 0xC008561C


def print_result(name, value):
    print(f"\n@@{json.dumps([name, value])}", flush=True)


def get_refusal(name):
    try:
        open_camera(name)
    except UserError as error:
        return str(error)


def get_colour_bars(frame):
    return to_bgr(frame.image, frame.pixel_format)[300, 40::80].tolist()


def press_control(path, control):
    with open(path, "rb", buffering=0) as device:
        fcntl.ioctl(device, SET_CONTROL, struct.pack("Ii", control, 1))


for path, name in (("/dev/video0", "single-planar"), ("/dev/video2", "multi-planar")):
    device = query_device(Path(path))
    capture = V4l2Capture(device, choose_mode(device.readable_modes, "NV12:640x360"), 704)
    frame = capture.read_frame(30)
    time.sleep(0.6)
    queued = capture.read_frame(30)
    age = time.monotonic() - queued.capture_time
    press_control(path, INJECT_BUFFER_ERROR)
    damaged_count = sum(capture.read_frame(30).image is None for _ in range(8))
    print_result(name, [capture.layout.strides[0], get_colour_bars(frame), age, damaged_count])
    capture.close()

for code in ("YUYV", "UYVY", "NV12", "GREY"):
    mode = f"{code}:640x360"
    process = subprocess.run(
        [*RUN, "--mode", mode, "--frames", "2"], capture_output=True, text=True
    )
    with open_camera("0", mode) as camera:
        frame = next(frame for frame in camera if frame.image is not None)
    bars = get_colour_bars(frame)
    print_result(
        code, [process.returncode, process.stdout, process.stderr, frame.pixel_format.name, bars]
    )

print_result("metadata", get_refusal("/dev/video1"))
print_result("missing", get_refusal("/dev/video9"))
holder = cv2.VideoCapture("/dev/video0", cv2.CAP_V4L2)
holder.read()
print_result("busy", get_refusal("/dev/video0"))
holder.release()
os.seteuid(1000)
print_result("forbidden", get_refusal("/dev/video0"))
os.seteuid(0)
print_result("doctor", subprocess.check_output([sys.executable, "-m", "edge.doctor"], text=True))

logger = Path("/run/stderr")
with subprocess.Popen(RUN, stdout=subprocess.PIPE, stderr=logger.open("w")) as process:
    lines = map(json.loads, process.stdout)
    numbers = [next(lines)["frame"] for _ in range(3)]
    with open("/dev/video0", "rb"):
        press_control("/dev/video0", DISCONNECT)
        # vivid stays unplugged until its last user closes it. A stalled line repeats its number.
        last = next(lines)
        while (line := next(lines))["frame"] != last["frame"]:
            last = line
        time.sleep(1)
    while next(lines)["frame"] <= last["frame"] + 1:
        pass
    process.send_signal(signal.SIGINT)
    process.stdout.read()
print_result("disconnect", [process.returncode, numbers, line, logger.read_text()])
