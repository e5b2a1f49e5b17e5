"""Live sources and slow outputs. test_camera_vm.py runs the same on a real driver."""

import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import create_noise_image, get_mean_distance
from hypothesis import given
from hypothesis import strategies as st

from edge import Tracker, UserError
from edge.engine.directory import SHIPPED_ENGINE
from edge.geometry.lens import UNKNOWN_SIZE, Lens
from edge.imaging.frame import Frame, PixelFormat
from edge.inputs.buffers import BufferLayout, decode_jpeg, unpack_raw
from edge.inputs.camera_mode import CameraMode, choose_downscale_factor, choose_mode
from edge.inputs.source import FrameSource
from edge.inputs.v4l2_camera import check_device
from edge.inputs.v4l2_device import Device
from edge.outputs.sink import AsyncSink, Sink
from edge.tracking.pose import UNTRACKED_POSE
from edge.tracking.result import Result


class BurstSource(FrameSource):
    """Yields ten frames at once for each call to `send_burst`."""

    is_live = True

    def __init__(self, image):
        super().__init__("bursts")
        self.image, self.go, self.sent = image, threading.Semaphore(0), threading.Semaphore(0)

    def read_frames(self):
        for start in (0, 10):
            self.go.acquire()
            yield from (Frame(self.image, index=start + n) for n in range(10))
            self.sent.release()

    def send_burst(self):
        self.go.release()
        self.sent.acquire()


def test_a_live_source_gives_its_newest_frame_and_says_when_it_stalls(tracker, demo_frames):
    with BurstSource(demo_frames[0]) as source:
        results = tracker.stream_results(source)
        assert next(results).pose.tracked is False
        for newest in (9, 19):
            source.send_burst()
            result = next(results)
            assert (result.frame_index, result.pose.tracked) == (newest, True)
        assert source.dropped_count == 18


def test_a_slow_output_never_blocks_a_camera_and_counts_dropped_frames(caplog):
    class BlockedSink(Sink):
        name, needs_image, written = "slow.mp4", True, 0

        def write(self, result):
            release.wait()
            self.written += 1

        def close(self):
            pass

    release, blocked = threading.Event(), BlockedSink()
    sink = AsyncSink(blocked, is_live=True)
    for _ in range(100):
        sink.write(Result(Frame(None), UNTRACKED_POSE, None))
    release.set()
    sink.close()
    assert sink.dropped_count > 0 and sink.dropped_count + blocked.written == 100
    assert f"{sink.dropped_count} frames were dropped from slow.mp4" in caplog.text


WEBCAM = [
    CameraMode(*mode)
    for mode in (
        ("YUYV", (1600, 1200), 5), ("YUYV", (640, 480), 30), ("YUYV", (320, 240), 120),
        ("MJPG", (1600, 1200), 30), ("MJPG", (800, 600), 60), ("MJPG", (1280, 720), 90),
        ("MJPG", (640, 480), 30),
    )
]  # fmt: skip


@pytest.mark.parametrize(
    ("mode", "shape", "expected"),
    [
        ("", None, "MJPG:800x600@60"),  # the fastest that is neither tiny nor cropped
        ("", (1920, 1080), "MJPG:1280x720@90"),  # the lens file's aspect ratio
        ("@30", None, "YUYV:640x480@30"),  # raw, where it is as fast
        ("yuyv", None, "YUYV:640x480@30"),
        ("1600x1200", None, "MJPG:1600x1200@30"),
        ("YUYV:320x240@120", None, "YUYV:320x240@120"),
    ],
)
def test_mode_choice(mode, shape, expected):
    assert str(choose_mode(WEBCAM, mode, shape)) == expected


@pytest.mark.parametrize(
    ("mode", "cause"), [("NV12", "no mode NV12"), ("fastest", "not of the form")]
)
def test_impossible_modes_are_named(mode, cause):
    with pytest.raises(UserError, match=cause):
        choose_mode(WEBCAM, mode)


def test_a_bayer_camera_is_refused():
    device = Device(
        Path("/dev/video7"), "A camera", "csi", 1, (CameraMode("RG10", (1920, 1080), 30),)
    )
    with pytest.raises(UserError, match=r"only RG10.*Bayer.*csi:0"):
        check_device(device)


def test_a_truncated_jpeg_is_not_decoded(demo_frames):
    buffer = cv2.imencode(".jpg", demo_frames[0])[1]
    assert cv2.absdiff(decode_jpeg(np.pad(buffer, (0, 99)), 1), demo_frames[0]).mean() < 2
    assert [decode_jpeg(buffer[:length], 1) for length in (0, 200, len(buffer) // 2)] == [None] * 3


@given(st.sampled_from([PixelFormat.GREY, PixelFormat.YUYV, PixelFormat.NV12]), st.integers(0, 64))
def test_row_padding_is_removed_and_a_short_buffer_is_not_used(pixel_format, padding):
    image = create_noise_image((64, 48), pixel_format, seed=padding)
    rows = np.pad(image.reshape(len(image), -1), ((0, 0), (0, padding)), constant_values=255)
    stride = rows.shape[1]
    layout = BufferLayout(pixel_format.name, (64, 48), [stride] * 2, [0, 48 * stride])
    unpacked, unpacked_format = unpack_raw(rows.ravel(), layout)
    assert unpacked_format is pixel_format and (unpacked == image).all()
    assert unpack_raw(rows.ravel()[: -padding - 1], layout)[0] is None


@pytest.mark.parametrize(("side", "factor"), [(640, 1), (800, 2), (1442, 2), (2160, 4)])
def test_a_large_jpeg_is_downscaled_but_its_pixels_are_the_cameras(demo_frames, side, factor):
    image = cv2.resize(demo_frames[0], (side, side))
    small = decode_jpeg(cv2.imencode(".jpg", image)[1], choose_downscale_factor((side, side)))
    assert side / len(small) == factor
    lens = replace(Lens.create_ideal((side, side), 185, side / 2), size=UNKNOWN_SIZE)
    with Tracker(SHIPPED_ENGINE, lens, rotate=0) as tracker:
        expected, estimator = tracker.track(image), tracker.estimator
        pose = estimator.get_pose(estimator.submit_frame(Frame(small, downscale_factor=factor)))
    assert get_mean_distance(pose.joints, expected.joints) < 0.015
    assert pose.pixels == pytest.approx(lens.project(pose.joints), abs=0.01)
