"""That the benchmarks work and agree. Nothing here depends on how long they take."""

import json
from dataclasses import replace
from pathlib import Path

import gpu_report
import hidden_joints
import latency
import numpy as np
import pytest
from stock_runners import REFERENCE, create_stock_runner
from synthetic_inputs import SimulatedCamera

from edge.engine.directory import SHIPPED_ENGINE
from edge.geometry.remap import VIEWS

TINY = Path(__file__).with_name("stored") / "v1"


def test_the_stock_paths_give_pytorchs_poses(tmp_path):
    views = np.load(TINY / "engine" / "reference.npz")["views"]
    expected, *others = (
        create_stock_runner(
            name, "headset", TINY / "tiny.safetensors", "auto", tmp_path
        ).infer_points(views)
        for name in (REFERENCE, "ONNX Runtime", "Default OpenVINO")
    )
    for points in others:
        assert points == pytest.approx(expected, abs=0.05)  # OpenVINO may choose bfloat16


def test_a_camera_is_timed_from_capture(demo_frames, monkeypatch):
    class DelayedCamera(SimulatedCamera):
        def read_frames(self):
            return (replace(f, capture_time=f.capture_time - 100) for f in super().read_frames())

    monkeypatch.setattr(latency, "open_camera", lambda name: DelayedCamera(demo_frames, 30))
    assert latency.time_camera("/dev/video0", SHIPPED_ENGINE, "cpu", seconds=1)["p50"] > 100_000


def test_the_gpu_report_continues_after_a_crash_and_a_timeout(tmp_path, monkeypatch):
    crash = gpu_report.Step("Crash", ["-c", "import os; print('so far'); os._exit(9)"])
    hang = gpu_report.Step("Hang", ["-c", "import time; time.sleep(99)"])
    monkeypatch.setattr(gpu_report, "ESSENTIAL_SECONDS", 5)
    monkeypatch.setattr(gpu_report, "list_essential_steps", lambda *_: [crash, hang])
    monkeypatch.setattr(
        gpu_report, "list_further_steps", lambda *_: [gpu_report.Step("Last", ["-V"])]
    )
    gpu_report.main(tmp_path / "report.md")
    report = (tmp_path / "report.md").read_text()
    for text in ("Crash: failed with status 9", "so far", "Hang: timed out", "Last: passed"):
        assert text in report


def test_a_joint_is_hidden_behind_a_surface_or_outside_the_view():
    planes = np.full((1, 192, 192, 5), round(255 * 0.1 ** (1 / 2.2)), np.uint8)  # 1 m all round
    points = np.array([[[0, 0, 0.5], [0, 0, 1.1], [0, 0, 1.5], [0.3, 0, -0.3]]])
    flags = dict.fromkeys(("posed", "has_depth", "has_regions"), np.array([True]))
    records = flags | {"points": points, "row": np.array([0])}
    is_visible = hidden_joints.compute_visibility(records, planes, VIEWS["fisheye"])
    assert is_visible.tolist() == [[True, True, False, False]]


def test_the_engine_is_worse_on_hidden_joints(rendered, tmp_path):
    hidden_joints.main(rendered, SHIPPED_ENGINE, steps=20, json=tmp_path / "results.json")
    *_, engine, _ = json.loads((tmp_path / "results.json").read_text())["hidden_joints"]
    assert 0 < engine["% hidden"] < 100 and engine["Visible"] < min(engine["Hidden"], 80)
