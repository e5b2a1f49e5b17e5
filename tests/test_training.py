import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import train_paper_on_cpu as quick
from helpers import run_command
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge import train
from edge.data.cache import CachedDataset
from edge.geometry.remap import VIEWS
from edge.geometry.skeleton import MIRRORED_INDICES, POINT_INDEX
from edge.model import weights
from edge.model.headset import Headset
from edge.model.layers import fake_quantize
from edge.model.paper import Paper
from edge.training import loop
from edge.training.augment import augment_camera, warp_images
from edge.training.batches import BatchDataset


def test_resuming_after_a_kill_is_exact(rendered, tmp_path, monkeypatch):
    def run_training(out, dies_at=None):
        torch.manual_seed(0)
        network = edge.model.create(edge.model.get_default_spec("headset", 0.125, 64))
        short = replace(
            network.default_training, epochs=1, batch_size=10, freeze_early_layers=False
        )
        trainer = loop.Trainer(
            network, short, CachedDataset(rendered / "TrainSet", network.spec.view), out, 0
        )
        learn = trainer._run_step
        trainer._run_step = lambda batch: exit() if trainer.step == dies_at else learn(batch)
        trainer.resume()
        started = trainer.step
        trainer.fit(None, "a test")
        return started, network.state_dict()

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(SystemExit):
        run_training(tmp_path / "killed", dies_at=3)
    (started, resumed), (_, straight) = (
        run_training(tmp_path / "killed"),
        run_training(tmp_path / "straight"),
    )
    assert started == 3 and all(torch.equal(resumed[name], straight[name]) for name in straight)


def test_frames_held_on_the_device_are_the_ones_that_would_be_sent(rendered):
    data = CachedDataset(rendered / "TrainSet", VIEWS["fisheye"])
    sent, held = (
        BatchDataset(data, Headset.default_training, 0, 0, 1, where)[3] for where in (False, True)
    )
    held["planes"] = torch.tensor(data.planes)[held.pop("rows")]
    assert sent.keys() == held.keys() and all(torch.equal(sent[k], held[k]) for k in sent)


def test_two_processes_then_fine_tuning(rendered, tmp_path):
    small = "--model", "paper", "--width", 0.125, "--size", 96, "--no-imagenet", "--epochs", 1
    torchrun = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", 29617
    options = *torchrun, "-m", "edge.train", *small, "--data", rendered, "--out", tmp_path / "two"
    assert run_command("torch.distributed.run", *options).stderr.count("validation MPJPE") == 1
    assert list((tmp_path / "two").glob("events.out.tfevents*"))

    shutil.copy(tmp_path / "two" / "two.safetensors", tmp_path)
    train.main(
        weights=tmp_path / "two.safetensors",
        data=rendered / "TestSet",
        epochs=2,
        out=tmp_path / "tuned",
    )
    tuned = weights.load_weights(tmp_path / "tuned" / "tuned.safetensors")
    assert "then 10 frames of TestSet" in tuned.training_data
    with pytest.raises(edge.UserError, match="other options"):
        train.main(weights=tmp_path / "two.safetensors", data=rendered, out=tmp_path / "tuned")
    (tmp_path / "tuned" / "checkpoint.pt").unlink()
    with pytest.raises(edge.UserError, match=r"tuned\.safetensors exists"):
        train.main(weights=tmp_path / "two.safetensors", data=rendered, out=tmp_path / "tuned")


def test_the_papers_schedule():
    rates = [Paper.default_training.get_learning_rate((epoch + 0.5) / 10) for epoch in range(10)]
    assert rates == pytest.approx(np.repeat([1e-3, 5e-4, 2.5e-4, 1.25e-4, 6.25e-5], 2))


@given(st.integers(0, 10_000))
def test_labels_follow_augmentation(seed):
    view, hand = VIEWS["fisheye"], POINT_INDEX["LeftHand"]
    points = np.tile([0.0, -0.2, 0.3], (17, 1))
    points[hand] = [0.3, 0.1, 0.4]
    dot = np.linalg.norm(view.get_pixel_grid() - view.project(points[hand]), axis=2) < 5
    planes = torch.tensor(dot).float().expand(1, 5, -1, -1)
    (moved,), grids, _ = augment_camera(points[None], view, np.random.default_rng(seed))
    hand = hand if np.linalg.det(grids[0, :, :2]) > 0 else MIRRORED_INDICES[hand]
    for warped in warp_images(planes[:, :3], planes[:, 3:], torch.tensor(grids), planes.shape[2]):
        spot = view.get_pixel_grid()[warped[0, 0].numpy() > 0.5].mean(axis=0)
        assert view.project(moved[hand]) == pytest.approx(spot, abs=0.7)
    assert np.linalg.norm(moved[hand]) == pytest.approx(0.26**0.5)


def test_the_four_grids_of_a_last_stage_average_to_the_real_embedding():
    network = edge.model.create(edge.model.get_default_spec("paper", 0.125)).eval()
    stage, embed = network.heatmap.encoder.layer4, network.heatmap.embedding.embed
    last = quick.LastStage(network).eval()
    last.copy_to(stage, embed)
    features = torch.rand(1, 128, 16, 16)
    embeddings = [last(features, *quick.get_subgrid(number))[0] for number in range(4)]
    assert torch.allclose(sum(embeddings) / 4, embed(stage(features)).mean((2, 3)), atol=1e-5)


@given(st.integers(0, 10_000))
def test_fake_quantization_rounds_within_two_int8_steps_and_passes_gradients(seed):
    torch.manual_seed(seed)
    maps = torch.randn(3, 4, 8, 8).relu().requires_grad_()
    rounded = fake_quantize(maps)
    rounded.sum().backward()
    assert 0 < (rounded - maps).abs().max() <= 2.01 * maps.max() / 127
    assert (rounded[maps == 0] == 0).all() and (maps.grad == 1).all()
