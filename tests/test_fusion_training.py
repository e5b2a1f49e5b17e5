"""Sequences, and the fusion model's way from training to the tracker."""

import json

import numpy as np
import pytest
import torch
from helpers import get_refusal, parse_records, run_command, write_bvh
from hypothesis import given, settings
from hypothesis import strategies as st

from edge import Tracker, UserError
from edge.compiler.export import export_fusion
from edge.engine.directory import SHIPPED_ENGINE
from edge.model.fusion import FusionNetwork
from edge.renderer import rig
from edge.renderer.generated_motion import generate_clip
from edge.renderer.sequences import SequenceJob, plan_jobs, run_jobs
from edge.tracking.fusion import FIRST_INTERVAL, OBSERVATION_SHAPES, FusionModel, FusionState


@pytest.fixture(scope="module")
def sequences(tmp_path_factory):
    root = tmp_path_factory.mktemp("sequences")
    jobs = [SequenceJob(root, split, 0, 192, seconds=2) for split in ("train", "test")]
    list(run_jobs(jobs, 1))
    return root


def test_a_trained_model_is_scored_and_tracks(sequences, tmp_path):
    train = "edge.train", "--model", "fusion", "--data", sequences, "--batch", 2
    run_command(*train, "--epochs", 10)
    assert "--overwrite" in get_refusal(*train)
    fusion = "--fusion", "runs/fusion/fusion.onnx"
    run_command("edge.evaluate", "--data", sequences, *fusion, "--out", tmp_path)
    scores = {row["Inputs"]: row for row in json.loads((tmp_path / "scores.json").read_text())}
    assert 10 < scores["Image network alone"]["All"] < 200

    directory = next((sequences / "TestSet").iterdir())
    records = parse_records(run_command("edge.run", "--input", directory, *fusion).stdout)
    joints = np.array([[*record["world"]["joints"].values()] for record in records])
    errors = np.linalg.norm(joints - np.load(directory / "truth.npz")["points"][:, :16], axis=-1)
    assert 1000 * errors.mean() == pytest.approx(scores["With controllers"]["All"], abs=0.1)


def test_the_shipped_model_beats_the_image_network(sequences, tmp_path):
    run_command("edge.evaluate", "--data", sequences, "--out", tmp_path)
    scores = {row["Inputs"]: row for row in json.loads((tmp_path / "scores.json").read_text())}
    assert scores["Fusion"]["All"] < 0.9 * scores["Image network alone"]["All"]
    assert scores["With controllers"]["Wrists"] < 35


def test_stepping_the_exported_model_equals_running_the_whole_sequence(tmp_path):
    torch.manual_seed(0)
    network = FusionNetwork(width=16, depth=2).eval()
    torch.nn.init.normal_(network.output.weight, std=0.2)
    inputs = {name: torch.rand(12, 1, *shape) for name, shape in OBSERVATION_SHAPES.items()}
    inputs["has_headset"] = inputs["has_headset"].round()
    inputs["interval"] /= 10
    inputs["interval"][[0, 7]] = FIRST_INTERVAL
    expected = network(inputs)[0]["points"][:, 0].detach().numpy()
    export_fusion(network, "none", tmp_path / "a.onnx")
    state = FusionState(FusionModel(tmp_path / "a.onnx"))
    for step, points in enumerate(expected):
        for name, values in inputs.items():
            state.observation[name][:] = values[step, 0]
        assert state.step(inputs["interval"][step].item()).points == pytest.approx(points, abs=1e-3)


def test_another_graph_is_not_a_fusion_model():
    with pytest.raises(UserError, match="not a fusion model"):
        Tracker(fusion=SHIPPED_ENGINE / "model.onnx")


def test_test_clips_are_unedited_and_used_once_but_training_adds_generated_motion(tmp_path):
    durations = {tmp_path / "1_1.bvh": 70.0, tmp_path / "1_2.bvh": 10.0, tmp_path / "2_1.bvh": 5.0}
    test, train = (
        plan_jobs(SequenceJob(tmp_path, s, 0, 192), durations, 10) for s in ("test", "train")
    )
    assert all(job.clip for job in test) and sum(job.seconds for job in test) == pytest.approx(85)
    assert sum(job.seconds for job in train if not job.clip) == pytest.approx(240, abs=25)


def test_the_command_renders_sequences_with_the_stated_splits(tmp_path):
    write_bvh(tmp_path / "motion" / "7_01.bvh", seed=1)
    (tmp_path / "motion" / "splits.json").write_text('{"7": "test"}')
    counts = "--train", 0, "--size", 96, "--workers", 1
    run_command(
        "edge.render", "--sequences", "--motion", tmp_path / "motion", *counts, cwd=tmp_path
    )
    (directory,) = tmp_path.glob("data/sequences/TestSet/*")
    assert np.load(directory / "truth.npz")["contacts"].shape == (21, 2)
    assert "left_controller" in parse_records((directory / "headset.jsonl").read_text())[20]


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_generated_motion_is_continuous_and_knees_bend_backwards(seed):
    clip = generate_clip(np.random.default_rng(seed), 6)
    assert np.linalg.det(clip.postures) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(np.diff(clip.travel, axis=0), axis=1).max() < 0.12
    assert (clip.postures[:, rig.BONE["LeftLeg"], 2, 1] > 0).all()
