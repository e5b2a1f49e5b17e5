"""A recording replays to the same result as the run that made it."""

import json
from contextlib import closing

import numpy as np
import pytest
from helpers import create_noise_image, get_refusal, run_command

from edge.geometry.calibration import Calibration
from edge.imaging.frame import Frame, PixelFormat
from edge.inputs.factory import open_recording
from edge.inputs.headset import HeadsetPose
from edge.outputs.recording import RecordingSink
from edge.tracking.pose import UNTRACKED_POSE
from edge.tracking.result import Result


def test_a_replay_gives_the_same_lines_and_is_not_overwritten(tmp_path):
    calibration = {"format": "segdepth-edge calibration", "version": 1, "latency": 0.04}
    (tmp_path / "c.json").write_text(json.dumps(calibration))
    options = (
        "--demo",
        "--frames",
        20,
        "--mount",
        0.1,
        0.05,
        5,
        "--calibration",
        tmp_path / "c.json",
    )
    live = run_command("edge.run", *options, "--record", "take", "--jsonl", "-").stdout
    assert run_command("edge.run", "--input", "take").stdout == live and '"estimated":false' in live
    assert "--overwrite" in get_refusal("edge.run", *options, "--record", "take")
    assert "is an input" in get_refusal(
        "edge.run", "--input", "take", "--record", "take", "--overwrite"
    )


@pytest.mark.parametrize("pixel_format", PixelFormat)
def test_a_cameras_frames_stalls_and_missing_poses_are_kept_exactly(tmp_path, pixel_format):
    images = [create_noise_image((96, 64), pixel_format, seed) for seed in range(3)] + [None]
    pose = HeadsetPose.from_unity((0.1, -0.4, 0.3), (10, 20, 30), left_wrist=(0, 1, 0))
    results = [
        Result(
            Frame(images[n], pixel_format, 2 * i, 0.0171 * i, downscale_factor=2),
            UNTRACKED_POSE,
            None,
            p,
        )
        for i, (n, p) in enumerate([(0, pose), (1, None), (3, None), (2, pose)])
    ]
    with closing(RecordingSink(tmp_path, Calibration(), 60)) as sink:
        for result in results:
            sink.write(result)
    with open_recording(str(tmp_path)) as source:
        for frame, result in zip(source, results, strict=True):
            assert np.array_equal(frame.image, result.frame.image)
            for name in ("pixel_format", "index", "time", "downscale_factor"):
                assert getattr(frame, name) == getattr(result.frame, name)
            replayed = source.headset.get_pose(frame)
            assert (replayed and replayed.wrists) == (result.headset_pose and pose.wrists)
