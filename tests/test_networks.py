import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from graph_rules import check_graph
from helpers import parse_records, run_command
from torch.utils.flop_counter import FlopCounterMode

import edge
from edge import build
from edge.common.files import DEMO
from edge.compiler import samples
from edge.compiler.graph import create_blank_view
from edge.data.cache import CachedDataset
from edge.evaluation.metrics import compute_mean_pose_mpjpe, compute_mpjpe
from edge.evaluation.reference import run_reference
from edge.geometry.skeleton import subtract_neck
from edge.model import weights
from edge.model.config import TrainingConfig
from edge.training.loop import Trainer


def get_image_size(name):
    with torch.device("meta"):
        network = edge.model.create(name).eval()
        with FlopCounterMode(display=False) as counter:
            network(create_blank_view(network))
    return sum(p.numel() for p in network.parameters()), counter.get_total_flops() / 2e9


def test_sizes():
    assert get_image_size("paper") == (63_543_555 + 3_075, pytest.approx(20.7, abs=0.05))
    assert get_image_size("paper-dual")[0] - get_image_size("paper")[0] == pytest.approx(
        5.7e6, rel=0.01
    )
    assert get_image_size("headset")[1] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", edge.model.NAMES)
def test_every_network_learns_compiles_and_runs(name, rendered, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.model.resnet.BLOCKS", {50: (1, 1, 1), 101: (1, 1, 2)})
    torch.manual_seed(0)
    network = edge.model.create(edge.model.get_default_spec(name, width=0.125, size=64))
    for layer in network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0  # it is there to prevent just this
    data = CachedDataset(rendered / "TrainSet", network.spec.view)
    data.records = data.records[data.records["posed"]][:4]
    overfit = TrainingConfig(120, 4, 1e-2, "adam", "decay")
    Trainer(network, overfit, data, tmp_path / "run", seed=0).fit(None, "four frames")
    trained, truth = tmp_path / "run" / "run.safetensors", data.records["points"]
    points = run_reference(network.train(), data.get_views(data.records))["points"]
    assert compute_mpjpe(points, truth) < 0.7 * compute_mean_pose_mpjpe(truth)

    monkeypatch.setattr(samples, "CALIBRATION_FRAMES", 2)
    out, loose = tmp_path / "engine", {"max_drift": 1e4, "frames": 1, "make_default": False}
    build.main("int8", weights=trained, target="tensorrt", out=out, **loose)
    assert check_graph(out / "model.onnx") > 10 and (out / "model.plan").exists()
    options = "--input", DEMO / "clip.mp4", "--engine", out, "--rotate", 0, "--frames", 1
    (line,) = parse_records(run_command("edge.run", *options).stdout)
    if name != "headset":
        assert line["tracked"] is None and line["confidence"] is None
        assert np.shape(list(line["joints"].values())) == (16, 3)
        with pytest.raises(edge.UserError, match="cannot detect the camera's rotation"):
            edge.Tracker(out)


def test_weights_keep_their_spec_and_results(tmp_path):
    spec = replace(
        edge.model.get_default_spec("paper", 0.125, 96), has_neck=False, metres_per_unit=0.01
    )
    network, path = edge.model.create(spec).eval(), tmp_path / "a.safetensors"
    weights.save_weights(network, path, "nothing much")
    loaded, views = weights.load_weights(path), np.full((1, 96, 96, 3), 99, np.uint8)
    assert (loaded.network.spec, loaded.training_data) == (spec, "nothing much")
    points = run_reference(loaded.network, views)["points"]
    assert (points == run_reference(network, views)["points"]).all()
    assert (subtract_neck(points) == points[:, :16]).all()


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-99], lambda data: b"", lambda data: b"PK" + data]
)
def test_damaged_weights_are_named(tmp_path, corrupt):
    (tmp_path / "a.safetensors").write_bytes(corrupt(weights.SHIPPED_WEIGHTS.read_bytes()))
    with pytest.raises(edge.UserError, match="damaged or is not"):
        weights.load_weights(tmp_path / "a.safetensors")


def test_the_shipped_weights_have_under_half_the_mean_poses_error(tmp_path):
    process = run_command("edge.evaluate", "--weights", weights.SHIPPED_WEIGHTS, "--out", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["mpjpe"] < scores["mean_pose"] / 2 and "Lower body" in process.stdout
    errors = [step["error"] for step in scores["confidence"]]
    assert errors[0] > errors[4] > errors[9]
    assert (tmp_path / "worst.png").exists() and (tmp_path / "maps.png").exists()
