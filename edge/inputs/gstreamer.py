"""Reads frames from a GStreamer pipeline that ends in an appsink."""

import ctypes
from ctypes import byref
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from edge.common.errors import UserError
from edge.imaging.frame import Frame
from edge.inputs import gstreamer_api as gst
from edge.inputs.buffers import RAW_FORMATS, BufferLayout, unpack_raw
from edge.inputs.camera import CameraSource, Capture
from edge.inputs.camera_mode import CameraMode

_START_TIMEOUT_SECONDS = 15
_FORMAT_ALIASES = {"GRAY8": "GREY", "YUY2": "YUYV", "BGRx": "BGRA", "RGBx": "RGBA"}

_FORMATS = "BGR,NV12,YUY2,GRAY8,BGRx,BGRA,RGB,RGBx,RGBA,UYVY,YVYU,NV21,I420,YV12"
_FORMAT_ADVICE = f"Its last element must offer video/x-raw as one of {_FORMATS}; add videoconvert."


def open_pipeline(pipeline: str, downscale_factor: int = 1) -> CameraSource:
    """`downscale_factor` is how much `pipeline` itself reduces the camera's resolution."""
    connect = partial(GStreamerCapture, pipeline, downscale_factor)
    try:
        capture = connect()
    except (OSError, EOFError) as error:
        raise UserError(f"{error}\nTry it in gst-launch-1.0: {pipeline}") from None
    return CameraSource(f"GStreamer, {capture.mode}", capture, connect)


class GStreamerCapture(Capture):
    def __init__(self, description: str, downscale_factor: int) -> None:
        self._api = api = gst.load_gstreamer()
        self._downscale_factor, self._sample_count = downscale_factor, 0
        error = ctypes.POINTER(gst.Error)()
        arguments = description.encode(), None, gst.PARSE_FATAL_ERRORS, byref(error)
        self._pipeline = api.parse_launch_full(*arguments)
        if not self._pipeline:
            raise self._convert_error(error)
        self._bus = api.element_get_bus(self._pipeline)
        try:
            self._start_pipeline()
            # The first sample tells the mode, and shows at once whether it can be read.
            self._first_frame = self._wait_for_first_frame()
        except BaseException:
            self.close()
            raise

    def _start_pipeline(self) -> None:
        api, value = self._api, gst.Value()
        iterator = api.bin_iterate_all_by_element_factory_name(self._pipeline, b"appsink")
        is_found = api.iterator_next(iterator, value) == gst.ITERATOR_OK
        api.iterator_free(iterator)
        if not is_found:
            raise OSError("The pipeline has no appsink.")
        self._sink = api.g_value_get_object(value)
        api.g_value_unset(value)
        if caps := api.app_sink_get_caps(self._sink):
            api.mini_object_unref(caps)
        else:
            self._set_sink_property("caps", f"video/x-raw,format={{{_FORMATS}}}")
        self.is_live = api.element_set_state(self._pipeline, gst.STATE_PAUSED) == gst.NO_PREROLL
        self._set_sink_property("max-buffers", "1")
        self._set_sink_property("drop", str(self.is_live).lower())
        if self.is_live:
            self._set_sink_property("sync", "false")
        api.element_set_state(self._pipeline, gst.STATE_PLAYING)

    def _set_sink_property(self, name: str, value: str) -> None:
        self._api.util_set_object_arg(self._sink, name.encode(), value.encode())

    def _wait_for_first_frame(self) -> Frame | None:
        deadline = monotonic() + _START_TIMEOUT_SECONDS
        while monotonic() < deadline:
            if frame := self._pull_frame(0.1):
                return frame
        raise OSError(f"The pipeline gave no frame in {_START_TIMEOUT_SECONDS} s.")

    def read_frame(self, timeout: float) -> Frame | None:
        frame, self._first_frame = self._first_frame, None
        return frame or self._pull_frame(timeout)

    def _pull_frame(self, timeout: float) -> Frame | None:
        api = self._api
        sample = api.app_sink_try_pull_sample(self._sink, round(timeout * 1e9))
        # Popping also discards the other messages, which would accumulate.
        message = api.bus_pop_filtered(self._bus, gst.MESSAGE_ERROR)
        try:
            if message:
                error = ctypes.POINTER(gst.Error)()
                details = ctypes.c_char_p()
                api.message_parse_error(message, byref(error), byref(details))
                is_format_error = b"not-negotiated" in (details.value or b"")
                api.g_free(details)
                cause = self._convert_error(error)
                raise (
                    OSError(f"The formats do not match. {_FORMAT_ADVICE}")
                    if is_format_error
                    else cause
                )
            if not sample and api.app_sink_is_eos(self._sink):
                raise EOFError("The pipeline has ended.")
            return self._convert_sample(sample) if sample else None
        finally:
            for reference in filter(None, (sample, message)):
                api.mini_object_unref(reference)

    def _convert_sample(self, sample: int) -> Frame:
        api, mapping = self._api, gst.MapInfo()
        buffer = api.sample_get_buffer(sample)
        layout = self._read_layout(api.sample_get_caps(sample), buffer)
        if not api.buffer_map(buffer, byref(mapping), gst.MAP_READ):
            return Frame(None)
        try:
            memory = (ctypes.c_uint8 * mapping.size).from_address(mapping.data or 0)
            time, capture_time = self._get_times(sample, buffer.contents.pts)
            image, pixel_format = unpack_raw(np.ctypeslib.as_array(memory), layout)
        finally:
            api.buffer_unmap(buffer, byref(mapping))
        return Frame(image, pixel_format, 0, time, None, capture_time, self._downscale_factor)

    def _get_times(self, sample: int, pts: int) -> tuple[float, float]:
        """Return the sample's time in the stream, and its capture time on the monotonic clock."""
        api, now = self._api, monotonic()
        self._sample_count += 1
        running = api.segment_to_running_time(api.sample_get_segment(sample), gst.FORMAT_TIME, pts)
        if running == gst.NO_TIME:
            return (self._sample_count - 1) / self.mode.frame_rate, now
        current = api.element_get_current_running_time(self._pipeline)
        age = (current - running) / 1e9 if self.is_live and current != gst.NO_TIME else 0
        return running / 1e9, now - max(age, 0)

    def _read_layout(self, caps: int, buffer: Any) -> BufferLayout:
        api, info = self._api, gst.VideoInfo()
        structure = api.caps_get_structure(caps, 0)
        name = api.structure_get_string(structure, b"format") or api.structure_get_name(structure)
        name = _FORMAT_ALIASES.get(name.decode(), name.decode())
        if not api.caps_features_contains(api.caps_get_features(caps, 0), b"memory:SystemMemory"):
            raise UserError("The frames are in device memory. Add nvvidconv ! video/x-raw.")
        if name not in RAW_FORMATS or not api.video_info_from_caps(byref(info), caps):
            raise UserError(f"The pipeline's frames are {name}. {_FORMAT_ADVICE}")
        size = info.width, info.height
        self.mode = CameraMode(name, size, info.fps_n / info.fps_d if info.fps_n > 0 else 30)
        meta = api.buffer_get_video_meta(buffer)
        planes = meta.contents if meta else info
        return BufferLayout(
            name, size, [*planes.stride], [*planes.offset], info.range == gst.FULL_RANGE
        )

    def _convert_error(self, error: Any) -> OSError:
        message = error.contents.message.decode(errors="replace") if error else "unknown error"
        self._api.g_error_free(error)
        return OSError(f"GStreamer: {message}")

    def close(self) -> None:
        self._api.element_set_state(self._pipeline, gst.STATE_NULL)
        self._api.object_unref(self._bus)
        self._api.object_unref(self._pipeline)
