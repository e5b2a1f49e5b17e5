"""python bench/interfaces.py"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from command_process import get_resident_megabytes, start_tracking
from reporting import Row, compute_percentiles, report_tables
from runners import time_stages
from synthetic_inputs import SimulatedCamera, read_demo_images, write_long_video

from edge import PixelFormat, Tracker
from edge.cli.command import run_command
from edge.cli.options import Count, OptionalFile, Seconds
from edge.common.arrays import Array
from edge.common.files import check_can_write
from edge.inputs.buffers import RAW_FORMATS, BufferLayout, decode_jpeg, unpack_raw
from edge.inputs.camera_mode import choose_downscale_factor

SIZES = ((640, 480), (1280, 800), (1920, 1080), (3840, 2160))


def _fit_to_sensor(image: Array, size: tuple[int, int]) -> Array:
    margin = (size[0] - size[1]) // 2
    return cv2.copyMakeBorder(cv2.resize(image, (size[1],) * 2), 0, 0, margin, margin, 0)


def _encode_buffer(image: Array, code: str) -> Array:
    """Return the bytes that a camera driver would deliver."""
    if code == "MJPG":
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    luma, chroma = np.split(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), [len(image)])
    pairs = chroma.reshape(2, -1).T.reshape(len(image) // 2, -1)
    packed = np.vstack([luma, pairs]) if code == "NV12" else np.dstack([luma, pairs.repeat(2, 0)])
    return packed.ravel()


def _create_decoder(
    code: str, size: tuple[int, int]
) -> Callable[[Array], tuple[Array | None, PixelFormat]]:
    if code == "MJPG":
        return lambda buffer: (decode_jpeg(buffer, choose_downscale_factor(size)), PixelFormat.BGR)
    stride = size[0] * RAW_FORMATS[code].channel_count
    return partial(unpack_raw, layout=BufferLayout(code, size, [stride] * 2, [0, stride * size[1]]))


def time_formats(tracker: Tracker, images: list[Array], seconds: float) -> list[Row]:
    rows = []
    for size in SIZES:
        row: Row = {"Size": f"{size[0]}×{size[1]}"}
        for code in ("YUYV", "NV12", "MJPG"):
            buffers = [_encode_buffer(_fit_to_sensor(image, size), code) for image in images[::15]]
            stages = [
                ("decode", _create_decoder(code, size)),
                ("track", lambda pair: tracker.track(*pair)),
            ]
            durations = time_stages(stages, buffers, seconds / 5)
            row[code] = float(np.median(np.sum(list(durations.values()), axis=0)))
        rows.append(row)
    return rows


def time_live(tracker: Tracker, images: list[Array], frame_rate: int, seconds: float) -> Row:
    with SimulatedCamera([_fit_to_sensor(i, (1280, 800)) for i in images], frame_rate) as camera:
        results = tracker.stream_results(camera, frame_limit=round(frame_rate * seconds))
        next(results)  # the first frame detects the lens and rotation
        dropped_count, wall, cpu = camera.dropped_count, time.perf_counter(), time.process_time()
        latencies = [1000 * (time.monotonic() - result.frame.capture_time) for result in results]
        busy_cores = (time.process_time() - cpu) / (time.perf_counter() - wall)
    return {
        "Hz": frame_rate,
        **compute_percentiles(latencies),
        "Dropped": camera.dropped_count - dropped_count,
        "Cores busy": busy_cores,
    }


def time_video(tracker: Tracker, video: Path) -> list[Row]:
    """Time the same file through the Python API and through the command."""
    start = time.perf_counter()
    frame_count = sum(1 for _ in tracker.stream_results(video))
    api_milliseconds = 1000 * (time.perf_counter() - start) / frame_count

    start = time.perf_counter()
    with start_tracking("--input", video) as process:
        assert process.stdout
        process.stdout.readline()
        first_pose_time = time.perf_counter()
        lines = enumerate(process.stdout)
        memory = max(get_resident_megabytes(process) for index, _ in lines if index % 50 == 0)
        command_milliseconds = 1000 * (time.perf_counter() - first_pose_time) / (frame_count - 1)
    return [
        {"Interface": "Tracker.stream_results", "ms a frame": api_milliseconds},
        {
            "Interface": "edge.run",
            "ms a frame": command_milliseconds,
            "First pose, s": first_pose_time - start,
            "MB": memory,
        },
    ]


def main(
    frames: Count = 10_000,
    seconds: Seconds = 5.0,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Time camera formats, live frame rates, a long video and start-up.

    Args:
        frames: The length of the video.
        seconds: How long to run at each frame rate.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    images = read_demo_images()
    with Tracker() as tracker, tempfile.TemporaryDirectory() as temporary:
        print(f"{tracker.engine_directory.describe()}, {tracker.engine.description}")
        write_long_video(video := Path(temporary, "long.mp4"), frames)
        tables = {
            "A driver's buffer to a pose, p50 in milliseconds.": time_formats(
                tracker, images, seconds
            ),
            "A live 1280×800 frame to a pose, in milliseconds.": [
                time_live(tracker, images, frame_rate, seconds) for frame_rate in (60, 90)
            ],
            f"A {frames}-frame 640×640 video, decoding included.": time_video(tracker, video),
        }
    report_tables(tables, json)


if __name__ == "__main__":
    run_command(main)
