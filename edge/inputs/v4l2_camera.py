"""Opens a V4L2 camera, and finds it again after it is unplugged."""

import errno
import logging
from contextlib import suppress
from pathlib import Path

from edge.common.errors import UserError
from edge.inputs.camera import CameraSource
from edge.inputs.camera_mode import FORMATS, choose_mode
from edge.inputs.v4l2_capture import V4l2Capture
from edge.inputs.v4l2_device import Device, list_cameras, query_device

logger = logging.getLogger(__name__)

_ERROR_CAUSES = {
    errno.ENOENT: "it does not exist",
    errno.EACCES: "permission is denied. Run sudo usermod -aG video $USER, and log in again",
    errno.EBUSY: "it is busy. Close the program that uses it",
    errno.ENOTTY: "it is not a V4L2 device. Open a file as `input` instead",
}


def open_v4l2_camera(path: Path, request: str, lens_size: tuple[int, int] | None) -> CameraSource:
    try:
        device = query_device(path.resolve())
        check_device(device)
        mode = choose_mode(device.readable_modes, request, lens_size)
        capture = V4l2Capture(device, mode)
    except OSError as error:
        cause = _ERROR_CAUSES.get(error.errno or 0, error.strerror)
        raise UserError(f"Cannot use {path}: {cause}.\n{_describe_cameras()}") from None
    except UserError as error:
        raise UserError(f"{error}\n{_describe_cameras()}") from None
    other_buses = {other.bus for other in list_cameras() if other.name == device.name} - {
        device.bus
    }

    def reconnect() -> V4l2Capture:
        """The camera may return under another number or on another port."""
        for other in sorted(list_cameras(), key=lambda other: other.bus != device.bus):
            if other.name == device.name and other.bus not in other_buses and mode in other.modes:
                with suppress(OSError):
                    capture = V4l2Capture(other, mode)
                    logger.info(f"The camera is back as {other.path}, {capture.mode}.")
                    return capture
        raise UserError(f"{device.name} is not connected.")

    note = "" if str(capture.mode) == str(mode) else f" (requested {mode})"
    return CameraSource(f"{path} ({device.name}), {capture.mode}{note}", capture, reconnect)


def check_device(device: Device) -> None:
    if not device.buffer_type:
        raise UserError(f"Cannot use {device.path}: it is a metadata or output node.")
    if not device.readable_modes:
        formats = ", ".join(sorted({mode.format for mode in device.modes})) or "no format"
        raise UserError(
            f"{device.path} offers only {formats}; expected one of {', '.join(FORMATS)}. "
            "For a raw Bayer CSI camera on a Jetson, use csi:0."
        )


def _describe_cameras() -> str:
    names = ", ".join(f"{device.path} ({device.name})" for device in list_cameras())
    return f"Cameras present: {names or 'none'}."
