"""The part of GStreamer's C API that an appsink client needs.

OpenCV's back end hides a frame's format and timestamp, and PyGObject has no binary wheels.
"""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from types import SimpleNamespace
from typing import Any

from edge.common.errors import UserError

STATE_NULL, STATE_PLAYING, STATE_PAUSED = 1, 4, 3
NO_PREROLL = 3  # what a state change returns for a live pipeline
PARSE_FATAL_ERRORS, ITERATOR_OK, MAP_READ, MESSAGE_ERROR, FORMAT_TIME, FULL_RANGE = 1, 1, 1, 2, 3, 1
NO_TIME = 2**64 - 1


class Error(ctypes.Structure):
    _fields_ = (("domain", c_int), ("code", c_int), ("message", c_char_p))


class Buffer(ctypes.Structure):
    _fields_ = (("header", c_void_p * 9), ("pts", c_uint64))


class MapInfo(ctypes.Structure):
    _fields_ = (
        ("memory", c_void_p), ("flags", c_int), ("data", c_void_p), ("size", c_size_t),
        ("reserved", c_void_p * 9),
    )  # fmt: skip


class VideoInfo(ctypes.Structure):
    _fields_ = (
        ("format_info", c_void_p), ("interlace_mode", c_int), ("flags", c_int), ("width", c_int),
        ("height", c_int), ("size", c_size_t), ("views", c_int), ("chroma_site", c_int),
        ("range", c_int), ("colorimetry", c_int * 3), ("pixel_aspect", c_int * 2),
        ("fps_n", c_int), ("fps_d", c_int), ("offset", c_size_t * 4), ("stride", c_int * 4),
        ("reserved", c_void_p * 4),
    )  # fmt: skip


class VideoMeta(ctypes.Structure):
    _fields_ = (("header", c_void_p * 6), ("offset", c_size_t * 4), ("stride", c_int * 4))


Value = c_void_p * 3
_POINTER = c_void_p
# By library: each function's result type, then its argument types.
_SIGNATURES: dict[str, dict[str, tuple[Any, ...]]] = {
    "libgstapp-1.0.so.0": {
        "g_free": (None, _POINTER),
        "g_error_free": (None, _POINTER),
        "g_value_get_object": (_POINTER, _POINTER),
        "g_value_unset": (None, _POINTER),
        "gst_init": (None, _POINTER, _POINTER),
        "gst_version_string": (c_char_p,),
        "gst_parse_launch_full": (_POINTER, c_char_p, _POINTER, c_int, _POINTER),
        "gst_bin_iterate_all_by_element_factory_name": (_POINTER, _POINTER, c_char_p),
        "gst_iterator_next": (c_int, _POINTER, _POINTER),
        "gst_iterator_free": (None, _POINTER),
        "gst_util_set_object_arg": (None, _POINTER, c_char_p, c_char_p),
        "gst_element_set_state": (c_int, _POINTER, c_int),
        "gst_element_get_bus": (_POINTER, _POINTER),
        "gst_element_get_current_running_time": (c_uint64, _POINTER),
        "gst_bus_pop_filtered": (_POINTER, _POINTER, c_int),
        "gst_message_parse_error": (None, _POINTER, _POINTER, _POINTER),
        "gst_app_sink_try_pull_sample": (_POINTER, _POINTER, c_uint64),
        "gst_app_sink_get_caps": (_POINTER, _POINTER),
        "gst_app_sink_is_eos": (c_int, _POINTER),
        "gst_sample_get_buffer": (ctypes.POINTER(Buffer), _POINTER),
        "gst_sample_get_caps": (_POINTER, _POINTER),
        "gst_sample_get_segment": (_POINTER, _POINTER),
        "gst_segment_to_running_time": (c_uint64, _POINTER, c_int, c_uint64),
        "gst_caps_get_features": (_POINTER, _POINTER, c_int),
        "gst_caps_features_contains": (c_int, _POINTER, c_char_p),
        "gst_caps_get_structure": (_POINTER, _POINTER, c_int),
        "gst_structure_get_name": (c_char_p, _POINTER),
        "gst_structure_get_string": (c_char_p, _POINTER, c_char_p),
        "gst_buffer_map": (c_int, _POINTER, _POINTER, c_int),
        "gst_buffer_unmap": (None, _POINTER, _POINTER),
        "gst_mini_object_unref": (None, _POINTER),
        "gst_object_unref": (None, _POINTER),
    },
    "libgstvideo-1.0.so.0": {
        "gst_video_info_from_caps": (c_int, _POINTER, _POINTER),
        "gst_buffer_get_video_meta": (ctypes.POINTER(VideoMeta), _POINTER),
    },
}


@cache
def load_gstreamer() -> SimpleNamespace:
    """Return the functions, without their `gst_` prefix."""
    api = SimpleNamespace()
    try:
        for library_name, signatures in _SIGNATURES.items():
            library = ctypes.CDLL(library_name)
            for name, (result, *arguments) in signatures.items():
                function = library[name]
                function.restype, function.argtypes = result, arguments
                setattr(api, name.removeprefix("gst_"), function)
    except (OSError, AttributeError):
        raise UserError(
            "CSI cameras and pipelines need GStreamer 1.18 or later. "
            "Run: sudo apt install gstreamer1.0-plugins-good"
        ) from None
    api.init(None, None)
    return api
