"""Jetson CSI cameras, through NVIDIA's Argus source for GStreamer."""

import re
import subprocess
from dataclasses import replace

from edge.common.errors import UserError
from edge.inputs.camera import CameraSource
from edge.inputs.camera_mode import CameraMode, choose_downscale_factor, choose_mode
from edge.inputs.gstreamer import open_pipeline

_PROBE_TIMEOUT_SECONDS = 20


def list_sensor_modes(sensor_id: int) -> list[CameraMode]:
    """Return the modes in `sensor-mode` order. Argus prints them, and has no query for them."""
    source = f"nvarguscamerasrc sensor-id={sensor_id} num-buffers=1"
    command = f"gst-launch-1.0 {source} ! fakesink"
    try:
        output = subprocess.run(
            command.split(), capture_output=True, timeout=_PROBE_TIMEOUT_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        output = b""
    # The decimal separator follows the locale.
    rows = re.findall(rb"GST_ARGUS: (\d+) x (\d+) FR = (\d+)[.,](\d+) fps", output)
    if not rows:
        raise UserError(
            f"Argus lists no modes for csi:{sensor_id}. Check the cable and "
            f"nvargus-daemon.service, then try: {command}"
        )
    return [
        CameraMode("NV12", (int(width), int(height)), round(float(whole + b"." + fraction), 2))
        for width, height, whole, fraction in rows
    ]


def open_csi_camera(
    sensor_id: int, request: str, lens_size: tuple[int, int] | None
) -> CameraSource:
    modes = list_sensor_modes(sensor_id)
    # Sensor modes with one aspect ratio can be different crops, so the lens's own size is safest.
    calibrated = [mode for mode in modes if mode.size == lens_size and not request]
    mode = choose_mode(calibrated or modes, request, lens_size)
    factor = choose_downscale_factor(mode.size, alignment=2)
    scaled = replace(mode, size=(mode.size[0] // factor, mode.size[1] // factor))
    # Argus refuses a frame rate above the mode's, such as 60 for 59.94.
    source = open_pipeline(
        f"nvarguscamerasrc sensor-id={sensor_id} sensor-mode={modes.index(mode)} "
        f"! video/x-raw(memory:NVMM),{_format_caps(mode)},framerate={int(mode.frame_rate)}/1 "
        f"! nvvidconv ! video/x-raw,{_format_caps(scaled)} ! appsink",
        factor,
    )
    source.description = f"csi:{sensor_id}, {mode}"
    return source


def _format_caps(mode: CameraMode) -> str:
    return "format={},width={},height={}".format(mode.format, *mode.size)
