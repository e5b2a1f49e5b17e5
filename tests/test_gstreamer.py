"""GStreamer pipelines on real GStreamer, and the pipeline that is built for a CSI camera."""

import os
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import get_mean_distance, parse_records, run_command

from edge import UserError
from edge.imaging.preprocess import to_bgr
from edge.inputs import csi
from edge.inputs.factory import open_camera
from edge.inputs.gstreamer_api import load_gstreamer

# The bars of videotestsrc's smpte75 pattern, in BGR: white, yellow, cyan, green, magenta, red, blue
BARS = 191 * np.array(
    [[*map(int, bar)] for bar in ("111", "011", "110", "010", "101", "001", "100")]
)


@pytest.fixture
def gstreamer():
    try:
        load_gstreamer()
    except UserError:
        if os.environ.get("CI"):
            raise
        pytest.skip("GStreamer is not installed")


def read_first_frame(pipeline):
    with open_camera(pipeline) as source:
        return next(frame for frame in source if frame.image is not None)


@pytest.mark.parametrize(
    "caps",
    [
        *("BGR", "RGB", "BGRx", "RGBA", "YUY2", "UYVY", "YVYU", "NV12", "NV21", "I420", "YV12"),
        "GRAY8",
        "I420,colorimetry=1:4:0:0",  # full range, as from jpegdec
    ],
)
def test_each_format_with_padded_rows_gives_the_right_colours(gstreamer, caps):
    # GStreamer pads rows to four bytes, which 350 pixels are not in most formats.
    frame = read_first_frame(
        "videotestsrc pattern=smpte75 num-buffers=1 ! video/x-raw,format=RGB,width=350,height=240 "
        f"! videoconvert ! video/x-raw,format={caps} ! appsink"
    )
    image = to_bgr(frame.image, frame.pixel_format)
    assert image.shape == (240, 350, 3)
    expected = BARS @ [[0.114] * 3, [0.587] * 3, [0.299] * 3] if caps == "GRAY8" else BARS
    for row in (0, 239):
        assert image[row, 25::50] == pytest.approx(expected, abs=6)


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("videotestsrc ! video/x-raw,format=GRAY16_LE ! appsink", "add videoconvert"),
        ("videotestsrc ! jpegenc ! appsink", "add videoconvert"),
        ("videotestsrc ! appsink caps=video/x-raw,format=Y444", "frames are Y444"),
        ("videotestsrc ! video/x-raw,format=NV12,width=321 ! appsink", "even sides"),
        ("filesrc location=/missing ! appsink", "not found"),
        ("nosuchsrc ! appsink", 'no element "nosuchsrc"'),
    ],
)
def test_unreadable_pipelines_are_refused(gstreamer, pipeline, cause):
    with pytest.raises(UserError, match=cause):
        open_camera(pipeline)


def test_capture_time_is_from_before_the_pipelines_delay(gstreamer):
    frame = read_first_frame("videotestsrc is-live=true ! identity sleep-time=300000 ! appsink")
    assert time.monotonic() - frame.capture_time > 0.3


def test_a_file_pipeline_loses_no_frame_and_keeps_its_timestamps(
    gstreamer, tracker, demo_frames, tmp_path
):
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in demo_frames[:10]]
    np.array(frames).tofile(tmp_path / "frames.raw")
    pipeline = (
        "filesrc location=frames.raw ! rawvideoparse format=rgb width=640 height=640 "
        "framerate=25/1 ! appsink sync=false"
    )
    lines = parse_records(run_command("edge.run", "--camera", pipeline, cwd=tmp_path).stdout)
    assert [line["time"] for line in lines] == pytest.approx(np.arange(10) / 25)
    expected = [tracker.track(frame).joints for frame in demo_frames[:10]]
    assert get_mean_distance([list(line["joints"].values()) for line in lines], expected) < 1e-4


@pytest.mark.parametrize(
    ("mode", "lens_size", "sensor_mode", "sensor", "scaled", "factor"),
    [
        ("", None, 3, "width=1640,height=1232,framerate=30/1", "width=820,height=616", 2),
        ("@60", None, 4, "width=1280,height=720,framerate=60/1", "width=640,height=360", 2),
        ("", (1920, 1080), 2, "width=1920,height=1080,framerate=30/1", "width=960,height=540", 2),
        ("3280x2464", None, 0, "width=3280,height=2464,framerate=21/1", "width=820,height=616", 4),
    ],
)
def test_a_csi_camera_gets_a_full_sensor_mode_or_the_requested_one(
    monkeypatch, mode, lens_size, sensor_mode, sensor, scaled, factor
):
    imx219 = (
        "3280 x 2464 FR = 21.000000", "3280 x 1848 FR = 28.000001", "1920 x 1080 FR = 29.999999",
        "1640 x 1232 FR = 29,999999", "1280 x 720 FR = 59.999999",
    )  # fmt: skip
    listing = "".join(f"GST_ARGUS: {line} fps Duration = 1 ;\n\n" for line in imx219).encode()
    monkeypatch.setattr(csi.subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listing))
    monkeypatch.setattr(
        csi, "open_pipeline", lambda *arguments: SimpleNamespace(arguments=arguments)
    )
    assert open_camera("csi:1", mode, lens_size).arguments == (
        f"nvarguscamerasrc sensor-id=1 sensor-mode={sensor_mode} "
        f"! video/x-raw(memory:NVMM),format=NV12,{sensor} "
        f"! nvvidconv ! video/x-raw,format=NV12,{scaled} ! appsink",
        factor,
    )
