import argparse
import collections
import csv
import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from foreign_network import ForeignNetwork
from helpers import SHARED, needs_shared, parse_records, run_command

import edge
from edge import UserError, build, convert
from edge.common.files import DEMO
from edge.compiler import samples
from edge.model.layer_matching import expand_names, group_by_layer, match_layers
from edge.model.weights import SHIPPED_WEIGHTS, load_weights, save_weights


@pytest.fixture(scope="module")
def foreign(tmp_path_factory, demo_frames):
    """A checkpoint, and an image with the output that its own code gives for it."""
    directory = tmp_path_factory.mktemp("foreign")
    images = np.stack([cv2.resize(frame, (256, 256)) for frame in demo_frames[::10]])
    batch = torch.tensor(images[..., ::-1].copy()).permute(0, 3, 1, 2) / 127.5 - 1
    torch.manual_seed(0)
    network = ForeignNetwork()
    for layer in network.modules():
        layer.momentum = None
    with torch.no_grad():
        network(batch)
        network.out.weight *= 0.5
        np.save(directory / "joints.npy", network.eval()(batch[:1]).numpy())
    cv2.imwrite(str(directory / "image.png"), images[0])
    state = {f"module.{name}": tensor for name, tensor in network.state_dict().items()}
    torch.save({"epoch": 9, "state_dict": state}, directory / "model.pth")
    return directory / "model.pth", (directory / "image.png", directory / "joints.npy")


@pytest.fixture(scope="module")
def shipped():
    return load_weights(SHIPPED_WEIGHTS).network


def convert_checkpoint(tmp_path, content, **options):
    torch.save(content, tmp_path / "model.pth")
    convert.main(tmp_path / "model.pth", **options)
    return load_weights(tmp_path / "model.safetensors").network


def assert_same_network(first, second):
    assert first.spec == second.spec
    assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_a_foreign_checkpoint_gives_its_owners_output(foreign, tmp_path):
    checkpoint, check = foreign
    options = "--check", *check, "--out", tmp_path / "a.safetensors"
    messages = run_command("edge.convert", checkpoint, *options).stderr
    assert "Checked: our joints are 0." in messages
    assert "tower_a.classifier, tower_b.classifier" in messages
    assert load_weights(tmp_path / "a.safetensors").network.spec.has_neck is False


def test_a_pairing_by_order_is_never_written_unchecked(foreign, tmp_path):
    with pytest.raises(UserError, match=r"(?s)only by their order.*--check"):
        convert.main(foreign[0], tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())


def test_names_for_whole_modules_make_a_pairing_certain(shipped):
    ours = group_by_layer(shipped.state_dict())
    theirs = {f"my_{name}": tensors for name, tensors in reversed(ours.items())}
    names = {module: f"my_{module}" for module in ("stem", "heatmap", "segdepth", "joints")}
    match = match_layers(ours, theirs, expand_names(names, ours, theirs))
    assert match.names == {name: f"my_{name}" for name in ours} and not match.uncertain


@needs_shared
@pytest.mark.parametrize("name", ["paper", "paper-dual"])
def test_the_authors_checkpoints_convert_with_no_options(tmp_path, name):
    torch.manual_seed(0)
    network = edge.model.create(name).eval()
    ours = network.state_dict()
    for key in ours:
        ours[key].copy_(ours[key] * (0.9 + 0.2 * torch.rand(ours[key].shape)))  # no two are equal
    with (SHARED.parent / "cases/checkpoint-authors" / f"{name}.csv").open() as file:
        theirs = {
            row["key"]: ours[row["our_key"]]
            if row["our_key"]
            else torch.zeros([int(side) for side in row["shape"].split("x") if side.isdecimal()])
            for row in csv.DictReader(file)
        }
    if name == "paper-dual":
        heatmap, depth, segmentation = ours["gather.0.weight"].tensor_split([256, 640], 1)
        theirs["Regressor.fc1.weight"] = torch.cat([heatmap, segmentation, depth], 1)
    converted = convert_checkpoint(tmp_path, theirs)
    assert converted.spec.architecture == name
    assert all(torch.equal(tensor, ours[key]) for key, tensor in converted.state_dict().items())


class AttributeDict(dict):
    pass


METADATA = {
    "args": argparse.Namespace(lr=0.001, data=Path("/data")),
    "best": np.float64(65.7),
    "losses": np.arange(3),
    "config": AttributeDict(batch=20),
    "history": collections.defaultdict(list, loss=[1.0]),
    "optimizer": {"state": {0: {"exp_avg": torch.zeros(3)}}},
}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {"model": state, **METADATA},
        lambda state: {"train_model": state, "step": 5},
        lambda state: {"state_dict": {f"net._orig_mod.{k}": v for k, v in state.items()}},
    ],
    ids=["metadata", "any key", "wrapper module"],
)
def test_checkpoints_as_people_save_them_get_their_networks_defaults(shipped, tmp_path, wrap):
    assert_same_network(convert_checkpoint(tmp_path, wrap(shipped.state_dict())), shipped)


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_second_set_of_weights_is_named_and_can_be_chosen(shipped, tmp_path, caplog, is_flat):
    state = shipped.state_dict()
    content = {"ema": {k: 2 * v for k, v in state.items()}, "model": state}
    if is_flat:
        content = {f"{name}.{k}": v for name, group in content.items() for k, v in group.items()}
    assert_same_network(convert_checkpoint(tmp_path, content), shipped)
    assert "2 sets of weights: ema, model. Using model; `key`" in caplog.text
    with pytest.raises(UserError, match="`overwrite`"):
        convert_checkpoint(tmp_path, content, key="ema")
    doubled = convert_checkpoint(tmp_path, content, key="ema", overwrite=True)
    assert torch.equal(doubled.joints.place.bias, 2 * shipped.joints.place.bias)


def test_nan_weights_are_refused(shipped, tmp_path):
    state = shipped.state_dict() | {"joints.judge.bias": torch.full((18,), torch.nan)}
    with pytest.raises(UserError, match=r"joints\.judge\.bias has NaN"):
        convert_checkpoint(tmp_path, state)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"channels": "bgr"}, "from yours"),
        ({"std": (0.2,) * 3}, "from yours"),
        ({"units": "mm"}, "--units"),
    ],
)
def test_the_check_catches_a_wrong_option(foreign, tmp_path, wrong, cause):
    with pytest.raises(UserError, match=cause):
        convert.main(foreign[0], tmp_path / "a.safetensors", check=foreign[1], **wrong)
    assert not list(tmp_path.iterdir())


def test_a_missing_layer_is_never_left_random(foreign, tmp_path):
    state = torch.load(foreign[0])["state_dict"]
    with pytest.raises(UserError, match=r"depth_features.1.0 \[64, 32, 4, 4\]: it has none"):
        convert_checkpoint(tmp_path, {k: v for k, v in state.items() if ".z_code.3." not in k})


@pytest.mark.parametrize("function", [os.mkdir, os.makedirs, Path.mkdir])
def test_pickled_code_is_never_run(tmp_path, function):
    class CreatesDirectory:
        def __reduce__(self):
            return function, (tmp_path / "ran",)

    with pytest.raises(UserError, match=r"holds (code|no state dict)"):
        convert_checkpoint(tmp_path, {"state_dict": CreatesDirectory()})
    assert not (tmp_path / "ran").exists()


def test_weights_with_no_neck_reach_json_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "CALIBRATION_FRAMES", 2)
    spec = replace(edge.model.get_default_spec("paper", 0.125, 64), has_neck=False)
    network = edge.model.create(spec).eval()
    truth = np.array(json.loads((DEMO / "truth.json").read_text()))[0] / 1000
    network.initialize_to_mean_pose(torch.tensor(truth))
    save_weights(network, tmp_path / "a.safetensors", "a test")
    build.main(
        "fp32", weights=tmp_path / "a.safetensors", out=tmp_path / "e", frames=2, make_default=False
    )

    options = "--demo", "--engine", tmp_path / "e", "--rotate", 0, "--frames", 1
    (line,) = parse_records(run_command("edge.run", *options).stdout)
    assert line["relative_to"] == "Neck"
    assert [line[key] for key in ("tracked", "neck", "pixels", "confidence")] == [None] * 4
    assert list(line["joints"].values()) == pytest.approx(truth[:16] - truth[16], abs=1e-4)
    # With no camera position, the body is placed by its head, which is fixed to the headset.
    # Fusion then moves it a little, since this network's body is not in a possible position.
    assert line["world"]["joints"]["Head"] == pytest.approx(truth[1], abs=0.04)
