"""edge.run on files as people have them, and the ways that a run can end."""

import json
import resource
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing

import av
import bvhio
import cv2
import numpy as np
import pytest
from helpers import get_arguments, get_refusal, parse_records, run_command
from PIL import Image

from edge import doctor
from edge.common.files import DEMO
from edge.outputs.video import VideoEncoder


def write_image(path, image):
    cv2.imencode(path.suffix.lower(), image)[1].tofile(path)


def count_video_frames(video):
    with av.open(video) as file:
        assert file.streams.video[0].codec_context.name == "h264"
        return sum(1 for _ in file.decode())


def test_a_directory_of_mixed_images(tmp_path, demo_frames):
    directory, image = tmp_path / "мои кадры %d 一", demo_frames[0]
    directory.mkdir()
    write_image(directory / "frame1.png", image)
    write_image(directory / "frame2.PNG", np.dstack([image, np.full((640, 640), 255, np.uint8)]))
    write_image(directory / "frame3.png", image.astype(np.uint16) * 257)
    write_image(directory / "frame4.tif", image.astype(np.uint16) * 16)  # twelve bits in sixteen
    write_image(
        directory / "frame5.png", cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(image[..., ::-1])).save(
        directory / "frame6.JPG", quality=98, exif=exif
    )
    write_image(directory / "frame10.png", cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    write_image(directory / "frame11.png", image)
    (directory / "frame7.png").write_bytes((directory / "frame1.png").read_bytes()[:5000])
    (directory / "frame8.jpg").write_bytes((directory / "frame6.JPG").read_bytes()[:15000])
    (directory / "frame9.jpg").touch()
    for stray in ("notes.txt", "._frame1.png", "Thumbs.db"):
        (directory / stray).write_text("not an image")

    process = run_command("edge.run", "--input", directory)
    lines = parse_records(process.stdout)
    numbers = [int(line["source"].split(".")[0][5:]) for line in lines]
    assert numbers == [1, 2, 3, 4, 5, 6, 10, 11]
    assert "Skipped frame7.png" in process.stderr and "3 damaged" in process.stderr
    joints = np.array([list(line["joints"].values()) for line in lines])
    assert (joints[[1, 2, 7]] == joints[0]).all()  # the last proves that images are independent
    assert np.linalg.norm(joints[3:6] - joints[0], axis=2).mean(axis=1).max() < 0.025
    assert lines[5]["pixels"]["Spine2"] == pytest.approx(lines[0]["pixels"]["Spine2"], abs=5)
    assert lines[0]["world"] is None


def test_a_variable_frame_rate_keeps_its_times_and_a_late_wearer_is_found(tmp_path, demo_frames):
    times = np.cumsum([0, *[0.02, 0.3] * 20])
    with closing(VideoEncoder(tmp_path / "a.mp4", (640, 640), 30)) as video:
        for index, time in enumerate(times):
            video.write_frame(demo_frames[index][::-1, ::-1] * np.uint8(index > 24), time)
    process = run_command("edge.run", "--input", tmp_path / "a.mp4")
    lines = parse_records(process.stdout)
    assert [line["time"] for line in lines] == pytest.approx(times, abs=0.002)
    assert lines[0]["tracked"] is False and lines[0]["joints"] is None
    assert all(line["tracked"] for line in lines[30:])
    assert "Nobody found" in process.stderr and "Rotation: 180" in process.stderr
    assert "is truncated" not in process.stderr


def test_a_truncated_video_keeps_what_was_read(tmp_path, demo_frames):
    path = tmp_path / "a.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 640))
    for frame in demo_frames[:40]:
        writer.write(frame)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    process = run_command("edge.run", "--input", path)
    assert 15 < len(parse_records(process.stdout)) < 25
    assert "is truncated" in process.stderr


def test_mistakes_name_their_cause_and_lose_nothing(tmp_path):
    video, kept = shutil.copy(DEMO / "clip.mp4", tmp_path / "in.mp4"), tmp_path / "kept.jsonl"
    (tmp_path / "link.mp4").symlink_to(video)
    (tmp_path / "text.mp4").write_text("hello")
    (tmp_path / "empty").mkdir()
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    kept.write_text("earlier results")
    for options, cause in [
        ((), "Give one of"),
        (("--input", "missing.mp4"), "not a file or a directory"),
        (("--input", "empty"), "holds no images"),
        (("--input", "text.mp4"), "not a video"),
        (("--input", "huge.png"), "8192"),
        (("--input", video, "--video", "link.mp4"), "is an input"),
        (("--input", video, "--video", "out.gif"), "must end in"),
        (("--input", video, "--bvh", kept), "both named"),
        (("--input", video, "--bvh", "nowhere/a.bvh"), "directory that exists"),
        (("--input", video, "--osc", "localhost"), "not HOST:PORT"),
        (("--input", video, "--engine", "empty"), "not an engine directory"),
        (("--camera", "/dev/video99"), "does not exist"),
        (("--input", video, "--bvh", "-"), "needs a regular file"),
        (("--input", video, "--bvh", "out.csv"), "does not write .csv"),
        (("--input", video, "--input", video), "more than once"),
        (("--input", video, "--preview-at", 9999), "--preview-at has no effect without --preview"),
        (("--input", video, "--trackers", "all"), "no effect without --osc"),
        (("--demo", "--mode", "MJPG"), "no effect without --camera"),
    ]:
        message = get_refusal("edge.run", "--jsonl", kept, "--overwrite", *options, cwd=tmp_path)
        assert cause in message and len(message.splitlines()) <= 2
    assert "--overwrite" in get_refusal("edge.run", "--demo", "--jsonl", kept)
    assert kept.read_text() == "earlier results"
    assert video.read_bytes() == (DEMO / "clip.mp4").read_bytes()


def test_an_empty_recording_is_an_error_that_names_its_cause(tmp_path):
    with closing(VideoEncoder(tmp_path / "dark.mp4", (64, 64), 30)) as video:
        video.write_frame(np.zeros((64, 64, 3), np.uint8), 0)
    assert "nobody was found" in get_refusal(
        "edge.run", "--input", tmp_path / "dark.mp4", "--bvh", "a.bvh"
    )
    late = {"time": 500, "position": [0, 1.6, 0], "rotation": [0, 0, 0]}
    (tmp_path / "late.jsonl").write_text(json.dumps(late))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    for headset, cause in ((tmp_path / "late.jsonl", "its clock"), (port, "no packet arrived")):
        assert cause in get_refusal("edge.run", "--demo", "--frames", 2, "--headset", headset)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "closed pipe"])
def test_every_ending_leaves_valid_files(tmp_path, ending):
    options = "--demo", "--jsonl", "-", "--bvh", "a.bvh", "--video", "a.mp4"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(get_arguments("edge.run", *options), cwd=tmp_path, **pipes) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        if ending == "closed pipe":
            process.stdout.close()
        else:
            process.send_signal(ending)
            lines += process.stdout.readlines()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    recorded = count_video_frames(tmp_path / "a.mp4")
    assert 10 <= recorded < 300
    assert bvhio.readAsBvh(str(tmp_path / "a.bvh")).FrameCount == recorded
    assert ending == "closed pipe" or len(parse_records("".join(lines))) == recorded


@pytest.mark.parametrize(
    ("option", "name", "size_limit", "count"),
    [
        ("--jsonl", "a.jsonl", 20_000, lambda path: len(parse_records(path.read_text()))),
        ("--bvh", "a.bvh", 20_000, lambda path: len(bvhio.readAsBvh(str(path)).Root.Keyframes)),
        ("--video", "a.mp4", 700_000, count_video_frames),
    ],
)
def test_a_full_disk_is_an_error_and_leaves_a_valid_file(tmp_path, option, name, size_limit, count):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))

    message = get_refusal("edge.run", "--demo", option, tmp_path / name, preexec_fn=limit_file_size)
    assert f"Cannot write {tmp_path / name}" in message
    assert 5 < count(tmp_path / name) < 300


@pytest.mark.parametrize("has_gpu", [False, True])
def test_doctor_advises_an_install_only_if_a_gpu_needs_it(monkeypatch, capsys, has_gpu):
    monkeypatch.setattr(doctor, "is_gpu_present", lambda: has_gpu)
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    doctor.main()
    report = capsys.readouterr().out
    assert ("make install" in report) == ("--  pycuda" in report) == has_gpu
    assert ("tracking runs on the CPU" in report) != has_gpu
