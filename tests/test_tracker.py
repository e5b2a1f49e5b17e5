import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import (
    SHARED,
    convert_pixel_format,
    get_mean_distance,
    needs_shared,
    parse_records,
    run_command,
)

import edge
from edge.common.files import ASSETS, DEMO, compute_sha256
from edge.engine.directory import SHIPPED_ENGINE, EngineDirectory
from edge.imaging.frame import PixelFormat


def test_the_shipped_engine_was_built_from_the_shipped_weights():
    weights = ASSETS / "headset.safetensors"
    assert EngineDirectory.open(SHIPPED_ENGINE).manifest.weights_sha256 == compute_sha256(weights)
    assert weights.stat().st_size < 10e6


def test_a_pose_has_the_documented_shapes(tracker, demo_frames):
    pose = tracker.track(demo_frames[0])
    assert pose.tracked is True
    shapes = [value.shape for value in (pose.joints, pose.neck, pose.pixels, pose.confidence)]
    assert shapes == [(16, 3), (3,), (16, 2), (16,)]
    assert pose.joints[2, 0] > pose.joints[5, 0]  # the wearer's left is on the right


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_any_way_up_gives_the_same_pose_and_pixels_that_follow_the_image(
    tracker, demo_frames, turns
):
    upright = tracker.track(demo_frames[0])
    turned = tracker.track(np.rot90(demo_frames[0], turns))  # with no warning that it has turned
    assert tracker.estimator.table.rotation == 90 * turns
    assert get_mean_distance(turned.joints, upright.joints) < 0.02
    pixels = upright.pixels
    for _ in range(turns):
        pixels = np.column_stack([pixels[:, 1], 639 - pixels[:, 0]])
    assert get_mean_distance(turned.pixels, pixels) < 5


def test_a_wrong_rotation_gives_no_pose(demo_frames):
    with edge.Tracker(rotate=180) as tracker:
        assert not any(tracker.track(frame).tracked for frame in demo_frames[::6])


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (8, 3), (255, 0), (128, 50)])
def test_nobody_is_found_in_a_blank_image_and_tracking_then_starts(
    tracker, demo_frames, level, noise
):
    image = np.random.default_rng(0).normal(level, noise, (640, 640, 3)).clip(0, 255)
    pose = tracker.track(image.astype(np.uint8))
    assert pose.tracked is False and pose.joints is None
    assert tracker.track(demo_frames[0][::-1, ::-1]).tracked


@pytest.mark.parametrize("pixel_format", [PixelFormat.YUYV, PixelFormat.NV12, PixelFormat.GREY])
def test_raw_pixel_formats_give_the_same_pose(tracker, demo_frames, pixel_format):
    raw = convert_pixel_format(demo_frames[0], pixel_format)
    plain = (
        cv2.cvtColor(raw, cv2.COLOR_GRAY2BGR)
        if pixel_format is PixelFormat.GREY
        else demo_frames[0]
    )
    assert (
        get_mean_distance(tracker.track(plain).joints, tracker.track(raw, pixel_format).joints)
        < 0.02
    )


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "got NoneType"),
        (np.zeros((64, 64, 3)), "got float64"),
        (np.zeros((3, 64, 64), np.uint8), "not a BGR image"),
        (np.zeros((40, 9000, 3), np.uint8), "8192"),
    ],
)
def test_bad_images_are_named(tracker, image, cause):
    with pytest.raises(edge.UserError, match=cause):
        tracker.track(image)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.onnx", lambda data: data[:-9], "missing or damaged"),
        ("reference.npz", lambda data: b"", "missing or damaged"),
        ("manifest.json", lambda data: data[:99], "damaged or is not an engine manifest"),
        (
            "manifest.json",
            lambda data: b'{"name": "a web app"}',
            "damaged or is not an engine manifest",
        ),
        ("manifest.json", lambda data: data.replace(b'"version": 1', b'"version": 9'), "newer"),
    ],
)
def test_damaged_engine_directories_are_named(tmp_path, name, change, cause):
    directory = shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    (directory / name).write_bytes(change((directory / name).read_bytes()))
    with pytest.raises(edge.UserError, match=cause):
        edge.Tracker(directory)


def test_an_engine_that_misses_its_reference_poses_is_not_used(tmp_path):
    directory = shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    reference = dict(np.load(directory / "reference.npz"))
    np.savez(
        directory / "reference.npz", views=reference["views"], points=reference["points"] + 0.05
    )
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["hashes"]["reference.npz"] = compute_sha256(directory / "reference.npz")
    (directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(edge.UserError, match="from the reference poses"):
        edge.Tracker(directory)


def test_tracking_imports_no_torch_and_reports_nothing(tmp_path):
    # The hook also stops any such call, so that a failure here sends nothing either.
    script = """if True:
        import sys
        calls = []
        def watch(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
                calls.append(event)
                raise OSError("blocked by the test")
        sys.addaudithook(watch)
        import edge.run
        edge.run.RunCommand(demo=True, frames=3)()
        loaded = {"torch", "openvino_telemetry", "openvino.tools.ovc"} & sys.modules.keys()
        assert not calls and not loaded, (calls, loaded)
    """
    environment = {k: v for k, v in os.environ.items() if k != "CI"} | {"HOME": str(tmp_path)}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    assert len(process.stdout.splitlines()) == 3
    assert not (tmp_path / "intel").exists()


def test_the_skeleton_follows_the_body_in_the_demo():
    lines = parse_records(run_command("edge.run", "--demo").stdout)
    truth = np.array(json.loads((DEMO / "truth.json").read_text()))[:, :16] / 1000
    assert [line["frame"] for line in lines] == list(range(len(truth)))
    joints = np.array([list(line["world"]["joints"].values()) for line in lines])
    assert get_mean_distance(joints, truth) < 0.11


@needs_shared
@pytest.mark.parametrize("options", [(), ("--lens", SHARED / "photos/lens.json", "--rotate", 180)])
def test_real_photos(options):
    labels = json.loads((SHARED / "photos/labels.json").read_text())
    lines = parse_records(run_command("edge.run", "--input", SHARED / "photos", *options).stdout)
    misses = [
        np.hypot(*np.subtract(line["pixels"][joint], pixel))
        for line in lines
        for joint, pixel in labels[line["source"]].items()
    ]
    assert len(misses) == 15 and np.mean(misses) < 15
