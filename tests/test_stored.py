"""Files and options of released versions must keep working. Never regenerate these fixtures."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import run_command

import edge
from edge import train
from edge.data.reader import find_frames
from edge.engine.directory import MANIFEST_SCHEMA, EngineDirectory
from edge.engine.loader import load_engine
from edge.evaluation.reference import run_reference
from edge.geometry.lens import LENS_SCHEMA
from edge.model.weights import load_weights

STORED = Path(__file__).with_name("stored")
RELEASE = STORED / "v0.6.0"


@pytest.mark.parametrize("version", ["v1", "v0.6.0"])
def test_weights_and_engines_give_the_poses_that_they_gave(version):
    network = load_weights(STORED / "v1" / "tiny.safetensors").network
    directory = EngineDirectory.open(STORED / version / "engine")
    with (
        np.load(directory.path / "reference.npz") as reference,
        load_engine(directory, "cpu") as engine,
    ):
        views, points = reference["views"], reference["points"]
        assert engine.infer({"view": views})["points"] == pytest.approx(points, abs=0.01)
        assert run_reference(network, views)["points"] == pytest.approx(points, abs=0.02)


def test_a_manifest_is_written_as_it_was_read():
    stored = json.loads((RELEASE / "engine" / "manifest.json").read_text())
    written = MANIFEST_SCHEMA.to_record(EngineDirectory.open(RELEASE / "engine").manifest)
    assert {"format": stored["format"], "version": 1} | json.loads(json.dumps(written)) == stored


@pytest.mark.parametrize("name", edge.model.NAMES)
def test_state_dict_keys_and_shapes(name):
    expected = json.loads(gzip.decompress((RELEASE / "state-dict-keys.json.gz").read_bytes()))[name]
    with torch.device("meta"):
        state = edge.model.create(name).state_dict()
    assert [(key, list(tensor.shape)) for key, tensor in state.items()] == list(expected.items())


def test_a_data_sets_lens():
    frame = find_frames(RELEASE / "dataset")[0]
    written = json.loads(json.dumps(LENS_SCHEMA.to_record(frame.read_image()[1])))
    stored = json.loads((frame.clip / "lens.json").read_text())
    assert written.pop("centre") == pytest.approx(stored.pop("centre")) and written == stored


def test_a_training_checkpoint_resumes(tmp_path, caplog):
    caplog.set_level("INFO", "edge")
    run = shutil.copytree(RELEASE / "run", tmp_path / "run")
    options = {"epochs": 5, "batch": 4, "imagenet": False, "width": 0.0625, "size": 64}
    train.main(data=RELEASE / "dataset", out=run, **options)
    assert "Resuming at step 3 of 5" in caplog.text
    assert load_weights(run / "run.safetensors").network.spec.width == 0.0625


@pytest.mark.parametrize(
    ("command", "options"), json.loads((RELEASE / "options.json").read_text()).items()
)
def test_every_option_remains_and_has_a_plain_metavariable(command, options):
    usage = run_command(f"edge.{command}", "--help").stdout
    assert set(options) <= set(re.findall(r"--[a-z-]+", usage))
    assert not re.search(r"None|options options|\b(STR|INT|FLOAT)\b", usage)
