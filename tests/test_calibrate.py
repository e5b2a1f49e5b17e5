"""edge.calibrate on rendered chessboards and wearers, and the file that it writes."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import call_in_subprocess, get_refusal, parse_records, run_command

from calibration import (
    compare_mounts,
    get_lens_error,
    measure_world_error,
    render_boards,
    render_wearer,
)
from edge import Tracker, UserError
from edge.camera_calibration.chessboard import Board, format_svg
from edge.common.files import DEMO
from edge.geometry.calibration import Calibration, read_calibration, write_calibration
from edge.geometry.lens import Lens
from edge.geometry.lens_file import read_lens
from edge.geometry.mount import Mount
from edge.inputs.factory import open_recording
from edge.outputs.video import VideoEncoder

LENS = Lens.create_ideal((560, 560), 210, 275, (284, 277), k1=-0.015)


def test_a_lens_is_measured_past_90_degrees_and_added_to_a_file(tmp_path):
    render_boards(tmp_path / "boards", LENS, 24, np.random.default_rng(0))
    write_calibration(out := tmp_path / "c.json", Calibration(mount=Mount(tilt=7)))
    command = "edge.calibrate", "lens", "--input", tmp_path / "boards", "--out", out
    assert "██" in (status := run_command(*command).stderr) and "Reprojection error: 0." in status
    assert get_lens_error(read_lens(out), LENS, np.radians(97)) < 0.5
    assert read_lens(out).fov == pytest.approx(210, abs=4) and read_calibration(out).mount.tilt == 7
    assert "has a lens" in get_refusal(*command)
    for path in sorted((tmp_path / "boards").iterdir())[2:]:
        path.unlink()
    assert "inner corners" in get_refusal(*command, "--overwrite", "--board", "8x6")


def test_the_board_has_one_more_square_than_corners():
    svg = format_svg(Board.parse("9x6"))
    assert svg.count("h1v1h-1z") == 35 and 'viewBox="-1 -1 12 9"' in svg
    assert "9x6" in get_refusal("edge.calibrate", "board", "--board", "<b>")


@pytest.fixture(scope="module")
def wearer(tmp_path_factory):
    call_in_subprocess(render_wearer, directory := tmp_path_factory.mktemp("wearer"), 313, 320)
    return directory


def assert_is_the_true_mount(path, wearer):
    errors = compare_mounts(read_calibration(path), read_calibration(wearer / "true.json"))
    assert errors["Degrees"] < 2 and errors["Centimetres"] < 2 and errors["Milliseconds"] < 10


def test_the_mount_and_latency_are_measured(wearer, tmp_path):
    run_command("edge.calibrate", "mount", "--input", wearer, "--out", out := tmp_path / "c.json")
    assert_is_the_true_mount(out, wearer)
    (solved, is_suspect), (true, _), (default, is_noticed) = (
        measure_world_error(wearer, path) for path in (out, wearer / "true.json", None)
    )
    assert solved < 1.15 * true < default / 2 and is_noticed and not is_suspect


def test_mirroring_the_field_of_view_and_the_floor_are_measured_too(wearer, tmp_path):
    with open_recording(str(wearer)) as source:
        encoder = VideoEncoder(tmp_path / "a.mp4", (320, 320), 30, 14)
        for frame in source:
            encoder.write_frame(cv2.flip(frame.image, 1), frame.time)
        encoder.close()
    records, rng = parse_records((wearer / "headset.jsonl").read_text()), np.random.default_rng(0)
    for record in records:
        record["position"][1] -= 1.5
        record["time"] += rng.normal(0, 0.002)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    inputs = "--input", "a.mp4", "--headset", "a.jsonl"
    run_command("edge.calibrate", "mount", *inputs, cwd=tmp_path)
    assert_is_the_true_mount(path := tmp_path / "calibration.json", wearer)
    solved = read_calibration(path)
    assert solved.mirror and solved.lens.fov == pytest.approx(185, abs=4)
    assert solved.floor == pytest.approx(-1.5, abs=0.12)
    run_command("edge.run", *inputs, "--calibration", path, "--frames", 2, cwd=tmp_path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda records, i: records[0], "hardly turned"),
        (lambda records, i: records[2 * i % 300], "does not turn as the headset does"),
    ],
)
def test_poses_that_cannot_give_a_mount_are_refused(wearer, tmp_path, edit, cause):
    shutil.copytree(wearer, copy := tmp_path / "copy")
    records = parse_records((wearer / "headset.jsonl").read_text())
    lines = [
        json.dumps(edit(records, i) | {"time": r["time"]}) for i, r in enumerate(records[:150])
    ]
    (copy / "headset.jsonl").write_text("\n".join(lines))
    assert cause in get_refusal("edge.calibrate", "mount", "--input", copy, cwd=tmp_path)
    assert not (tmp_path / "calibration.json").exists()


def test_arguments_take_precedence_over_the_file(tmp_path):
    stored = Calibration(
        read_lens(DEMO / "lens.json"), None, 90, True, (0, 0, 64, 64), Mount(tilt=9), 0.05, -1
    )
    write_calibration(path := tmp_path / "c.json", stored)
    assert read_calibration(path) == stored
    with Tracker(calibration=path, rotate=0, fov=170) as tracker:
        assert tracker.get_calibration() == replace(stored, rotation=0, lens=None, fov=170)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"latency": 40}, "latency is 40"),
        ({"mount": {"tilt": "9"}}, "tilt is '9'"),
        ({"mount": 3}, "incomplete"),
        ({"rotate": 90}, "unknown key 'rotate'"),
        ({"rotation": "left"}, "number of degrees"),
        ({"format": None}, "not a calibration file"),
    ],
)
def test_an_edited_file_is_checked(tmp_path, changes, cause):
    write_calibration(path := tmp_path / "c.json", Calibration())
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(UserError, match=cause):
        Tracker(calibration=path)
