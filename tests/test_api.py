"""The public Python API, and that the command gives the same results."""

import ast
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import ROOT, get_mean_distance, parse_records, run_command

import edge
from edge.__main__ import COMMANDS
from edge.common.files import DEMO
from edge.outputs.jsonl import format_line

CLIP, LENS, HEADSET = DEMO / "clip.mp4", DEMO / "lens.json", DEMO / "headset.jsonl"
SAMPLES = parse_records(HEADSET.read_text())


def process_demo_frame(tracker, demo_frames, index):
    headset_pose = edge.HeadsetPose.from_unity(
        SAMPLES[index]["position"], SAMPLES[index]["rotation"]
    )
    return tracker.process_frame(demo_frames[index], index / 30, headset_pose)


def test_the_command_the_stream_and_single_frames_agree(demo_frames):
    expected = run_command("edge.run", "--demo", "--frames", 20).stdout
    with edge.Tracker(lens=LENS) as tracker:
        streamed = list(tracker.stream_results(CLIP, HEADSET, frame_limit=20))
        tracker.forget()
        processed = [process_demo_frame(tracker, demo_frames, index) for index in range(20)]
    assert "".join(map(format_line, streamed)) == expected
    for ours, theirs in zip(processed, streamed, strict=True):
        assert (ours.frame_index, ours.time) == (theirs.frame_index, pytest.approx(theirs.time))
        assert (ours.pose.joints == theirs.pose.joints).all()
        assert ours.world.joints == pytest.approx(theirs.world.joints, abs=0.001)
    assert list(json.loads(expected.splitlines()[0])["joints"]) == list(edge.JOINTS)


def test_a_stale_headset_pose_stops_the_world_output(tracker, demo_frames, tmp_path):
    (tmp_path / "headset.jsonl").write_text("\n".join(map(json.dumps, SAMPLES[:4] + SAMPLES[24:])))
    results = list(tracker.stream_results(CLIP, tmp_path / "headset.jsonl", frame_limit=25))
    assert all(result.pose.tracked for result in results)
    # These are the frames that are over 0.25 s from both frame 3 and frame 24.
    assert [result.frame_index for result in results if not result.world] == list(range(11, 17))

    assert tracker.process_frame(demo_frames[0], 0).world.estimated
    assert not process_demo_frame(tracker, demo_frames, 1).world.estimated
    assert tracker.process_frame(demo_frames[2], 2 / 30).world is None


def test_track_searches_once_in_fifteen_frames_with_no_body(tracker, monkeypatch):
    submit, inputs = tracker.engine.submit, []
    monkeypatch.setattr(
        tracker.engine, "submit", lambda value: inputs.append(value) or submit(value)
    )
    for _ in range(31):
        assert tracker.track(np.zeros((64, 64, 3), np.uint8)).tracked is False
    assert len(inputs) == 4 + 30 + 3 * 4  # the first frame, the others, and frames 1, 15 and 30


def test_leaving_a_stream_closes_its_source(tracker):
    for _ in tracker.stream_results(CLIP):
        assert "capture" in [thread.name for thread in threading.enumerate()]
        break
    assert "capture" not in [thread.name for thread in threading.enumerate()]


def test_threads_can_share_a_tracker(tracker, demo_frames):
    expected = [tracker.track(frame).joints for frame in demo_frames[:24]]
    with ThreadPoolExecutor(4) as pool:
        poses = list(pool.map(tracker.track, demo_frames[:24]))
    assert get_mean_distance([pose.joints for pose in poses], expected) == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t, image: t.track(image, "BGR"), "edge.PixelFormat"),
        (lambda t, image: t.track(0 * image).points, "nobody is in view"),
        (lambda t, image: t.process_frame(image, float("nan")), "`time`"),
        (lambda t, image: t.process_frame(image, 0, (0, 1.6, 0)), "from_unity"),
        (lambda t, image: next(t.stream_results(CLIP, mode="MJPG")), "only to a camera"),
        (lambda t, image: next(t.stream_results(CLIP, frame_limit=0)), "at least 1"),
        (lambda t, image: next(t.stream_results("/dev/video99")), "does not exist"),
        (lambda t, image: edge.HeadsetPose.from_unity((0, 1), (0, 0, 0, 1)), "finite position"),
        (lambda t, image: t.track(image[:99, :99, 0], edge.PixelFormat.NV12), "even sides"),
        (lambda t, image: next(t.stream_results(CLIP, fps="fast")), "`fps`"),
        (lambda t, image: edge.Tracker(crop=(0, 0, 641, 640)).track(image), "beyond the 640×640"),
        (lambda t, image: edge.Tracker(crop="middle"), "`crop`"),
        (lambda t, image: edge.Tracker(rotate=None), "`rotate`"),
        (lambda t, image: edge.Tracker(engine=8), "`engine`"),
        (lambda t, image: edge.Tracker(lens=[1]), "`lens`"),
        (lambda t, image: edge.Tracker(mount=0.1), "`mount`"),
        (lambda t, image: edge.Tracker(target="gpu"), "`target`"),
        (lambda t, image: edge.Tracker(fov="wide"), "`fov`"),
        (lambda t, image: edge.Tracker(mount=(9.7, 0, 0)), "FORWARD is 9.7 m"),
    ],
)
def test_bad_arguments_are_user_errors(tracker, demo_frames, call, cause):
    with pytest.raises(edge.UserError, match=cause):
        call(tracker, demo_frames[0])


def test_the_examples(tmp_path):
    truth = np.array(json.loads((DEMO / "truth.json").read_text())) / 1000
    lines = run_command("examples/track_video.py", CLIP, tmp_path / "a.png").stdout.splitlines()
    assert len(lines) == 30 and 0 < float(lines[-1].split()[3]) < 0.2  # the ankle's height
    assert cv2.imread(str(tmp_path / "a.png")).shape == (480, 1024, 3)

    (tmp_path / "headset.jsonl").write_text("\n".join(map(json.dumps, SAMPLES[:10])))
    output = run_command("examples/own_loop.py", CLIP, LENS, tmp_path / "headset.jsonl").stdout
    rows = np.loadtxt(output.splitlines())
    assert get_mean_distance(rows[:, 1:4], truth[:10, 16]) < 0.03
    assert np.linalg.norm(rows[:, 4:], axis=1) == pytest.approx(1)


def test_the_package_lists_its_commands_and_version():
    listing = run_command("edge").stdout
    modules = {path.stem for path in (ROOT / "edge").glob("[a-z]*.py")}
    assert set(COMMANDS) == modules and all(f"    {name} " in listing for name in modules)
    assert re.fullmatch(r"SegDepth Edge \d+\.\d+\.\d+\n", run_command("edge", "--version").stdout)
    assert "--precision" in run_command("edge", "build", "--help").stdout


def test_library_code_neither_prints_nor_names_options():
    paths = [
        path for path in Path(edge.__file__).parent.glob("*/**/*.py") if path.parent.name != "cli"
    ]
    assert len(paths) > 50
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            assert getattr(node, "id", None) != "print", path
            assert not re.search(r"(^|\s)--[a-z]", str(getattr(node, "value", ""))), path
