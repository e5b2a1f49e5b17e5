"""Videos as they really are: their timing, geometry and damage, and where they come from."""

import functools
import http.server
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import SHARED, get_mean_distance, needs_shared, parse_records, run_command
from hypothesis import given
from hypothesis import strategies as st
from rtsp_server import serve_rtsp

import edge
from edge.common.files import DEMO
from edge.geometry.lens_file import read_lens
from edge.inputs.factory import open_recording
from edge.inputs.timeline import Timeline

LENS = read_lens(DEMO / "lens.json")
CIRCLE = LENS.is_in_circle(LENS.get_pixel_grid())[..., None]


def write_video(path, images, codec="libx264", frame_rate=30, audio_seconds=0):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            codec, frame_rate, {"g": "1", "crf": "14"} if "264" in codec else {}
        )
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if audio_seconds:
            audio = container.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * audio_seconds), np.int16), layout="mono"
            )
            silence.sample_rate, silence.pts, silence.time_base = 8000, 0, Fraction(1, 8000)
            container.mux(audio.encode(silence))
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def create_numbered_images(count=60):
    """Image N has a white bar N pixels long. The noise below it gives each packet some size."""
    images = np.random.default_rng(0).integers(256, size=(count, 64, 64, 3), dtype=np.uint8)
    images[:, :16] = 255 * np.tri(count, 64, -1)[:, None, :, None]
    return images


def read_all_frames(name, **options):
    with open_recording(str(name), **options) as source:
        return source, [frame for frame in source if frame.image is not None]


def assert_numbered_correctly(frames, frame_rate=30):
    numbers = [int((frame.image[4, :, 1] > 127).sum()) for frame in frames]
    assert [frame.index for frame in frames] == numbers
    assert [frame.time for frame in frames] == pytest.approx(
        np.divide(numbers, frame_rate), abs=0.002
    )


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ts", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg"), ("a.mp4", "libx264")],
)
def test_lost_frames_leave_gaps_and_are_counted(tmp_path, name, codec):
    path = write_video(tmp_path / name, create_numbered_images(), codec)
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 8 : len(data) // 2] = bytes(len(data) // 2 - len(data) * 3 // 8)
    path.write_bytes(data)
    source, frames = read_all_frames(path)
    assert_numbered_correctly(frames)
    assert frames[-1].index == 59 and 5 < source.damaged_count == 60 - len(frames)


def test_a_longer_audio_track_is_no_truncation(tmp_path, caplog):
    _, frames = read_all_frames(
        write_video(tmp_path / "a.mkv", create_numbered_images(30), audio_seconds=2)
    )
    assert len(frames) == 30 and not caplog.text


def test_a_raw_stream_has_its_own_frame_rate_unless_fps_replaces_it(tmp_path):
    path = write_video(tmp_path / "a.h264", create_numbered_images(30), frame_rate=60)
    assert_numbered_correctly(read_all_frames(path)[1], 60)
    assert_numbered_correctly(read_all_frames(path, fps=12.5)[1], 12.5)


@given(st.sets(st.integers(3, 58), max_size=4), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_a_timeline_recovers_indices_despite_jitter(lost, start, seed):
    timeline, rng = Timeline(30), np.random.default_rng(seed)
    kept = [index for index in range(60) if index not in lost]
    positions = [
        timeline.add_frame(start + (index + rng.uniform(-0.1, 0.1)) / 30) for index in kept
    ]
    assert [position.frame_index for position in positions] == kept
    assert sum(position.lost_count for position in positions) == len(lost)


def test_a_numbered_directory_is_a_sequence_with_gaps(tmp_path, demo_frames):
    for index in (0, 1, 2, 5):
        cv2.imwrite(str(tmp_path / f"cam2_{1000 + 50 * index}.png"), demo_frames[index])
    lines = parse_records(run_command("edge.run", "--input", tmp_path, "--fps", 20).stdout)
    assert [(line["frame"], line["time"]) for line in lines] == [
        (0, 0),
        (1, 0.05),
        (2, 0.1),
        (5, 0.25),
    ]
    assert all(line["world"] for line in lines)


def test_standard_input(tmp_path, demo_frames):
    with write_video(tmp_path / "a.ts", demo_frames[:5]).open("rb") as file:
        data = file.read()
    process = run_command(
        "edge.run", "--input", "-", input=data.decode("latin-1"), encoding="latin-1"
    )
    assert [line["tracked"] for line in parse_records(process.stdout)] == [True] * 5


def test_http_without_showing_the_password(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_video(tmp_path / "a.mkv", create_numbered_images(10))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:secret@127.0.0.1:{server.server_port}"
        source, frames = read_all_frames(f"{url}/a.mkv?token=secret")
        with pytest.raises(edge.UserError, match=r"Cannot open http://127.0.0.1:\d+/b.mkv: .*404"):
            read_all_frames(f"{url}/b.mkv")
        server.shutdown()
    assert len(frames) == 10 and "secret" not in source.description
    assert_numbered_correctly(frames)


def test_rtsp_is_a_live_source(tmp_path):
    with serve_rtsp(write_video(tmp_path / "a.ts", create_numbered_images(60))) as url:
        source, frames = read_all_frames(url)
    assert source.is_live and len(frames) + source.dropped_count > 50
    assert_numbered_correctly(frames)


@needs_shared
@pytest.mark.parametrize(
    ("case", "name", "options"),
    [
        ("mirrored", "input", {}),
        ("mirrored", "untagged", {"mirror": True}),
        ("non-square-pixels", "input", {}),
        ("rotation-tag", "input", {"lens": "lens.json"}),
        ("rotation-tag", "portrait", {"lens": "lens.json"}),
        ("side-by-side", "input", {}),
    ],
)
def test_stored_geometry_gives_the_plain_videos_pose(monkeypatch, case, name, options):
    def track_video(path, **options):
        with edge.Tracker(**options) as tracker:
            return [result.pose.joints for result in tracker.stream_results(path, frame_limit=3)]

    monkeypatch.chdir(SHARED.parent / "cases" / f"video-{case}")
    expected = track_video("plain.mp4", lens=options.get("lens"))
    assert get_mean_distance(track_video(f"{name}.mp4", **options), expected) < 0.03


@pytest.mark.parametrize(
    ("transform", "options", "to_source"),
    [
        (lambda i: np.hstack([i, i[::-1]]), {}, lambda p: p),
        (lambda i: np.vstack([i, i[::-1]]), {"lens": DEMO / "lens.json"}, lambda p: p),
        (lambda i: np.hstack([i[::-1], i]), {"crop": "right"}, lambda p: p + np.array([640, 0])),
        (
            lambda i: np.pad(i, ((7, 0), (101, 50), (0, 0)), "wrap"),
            {"crop": "101,7,640,640"},
            lambda p: p + np.array([101, 7]),
        ),
        (lambda i: i[:, ::-1], {"mirror": True}, lambda p: p * [-1, 1] + [639, 0]),
        (lambda i: np.where(CIRCLE, i, 60).astype(np.uint8), {}, lambda p: p),
        (lambda i: np.where(CIRCLE, i, 255).astype(np.uint8), {}, lambda p: p),
    ],
    ids=["side by side", "top and bottom", "right", "rectangle", "mirror", "grey", "white"],
)
def test_stereo_crop_mirror_and_surround(demo_frames, transform, options, to_source):
    with edge.Tracker(lens=options.get("lens")) as plain, edge.Tracker(**options) as tracker:
        expected, pose = plain.track(demo_frames[0]), tracker.track(transform(demo_frames[0]))
    assert get_mean_distance(pose.joints, expected.joints) < 0.03
    assert get_mean_distance(pose.pixels, to_source(expected.pixels)) < 6


@pytest.mark.parametrize("degrees", [10, 30, 45, 200])
@pytest.mark.parametrize("is_stated", [False, True])
def test_a_roll_of_any_angle(demo_frames, tracker, degrees, is_stated):
    matrix = cv2.getRotationMatrix2D((319.5, 319.5), degrees, 1)
    with edge.Tracker(rotate=degrees if is_stated else "auto") as rolled:
        pose = rolled.track(
            cv2.warpAffine(demo_frames[0], matrix, (640, 640), flags=cv2.INTER_CUBIC)
        )
    assert rolled.estimator.table.rotation == pytest.approx(degrees, abs=2)
    assert get_mean_distance(pose.joints, tracker.track(demo_frames[0]).joints) < 0.025


def test_a_guessed_lens_is_a_warning(demo_frames, caplog):
    with edge.Tracker() as tracker:
        tracker.track(demo_frames[0][95:-95, 95:-95])
    assert "no image circle" in caplog.text
