"""The CUDA engine, TensorRT and training, on a real GPU."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    LENSES,
    assert_matches_cpu_view,
    convert_pixel_format,
    create_noise_image,
    get_mean_distance,
    run_command,
)
from torch_backend import TorchBackend

import edge
from edge.common.files import DEMO
from edge.data.cache import CachedDataset
from edge.data.reader import BUNDLED_FRAMES
from edge.engine.cuda import CudaEngine
from edge.engine.directory import SHIPPED_ENGINE
from edge.engine.gpu import get_gpu
from edge.evaluation.reference import run_reference
from edge.geometry.lens import Lens
from edge.geometry.remap import VIEWS, get_remap_table
from edge.geometry.skeleton import NECK
from edge.imaging.frame import PixelFormat
from edge.imaging.preprocess import RawImage
from edge.model.weights import SHIPPED_WEIGHTS, load_weights

pytestmark = pytest.mark.gpu

VIEW = VIEWS["fisheye"]


@pytest.fixture
def network():
    return load_weights(SHIPPED_WEIGHTS).network.cuda()


@pytest.fixture(params=["tensorrt", "tensorrt-rtx"])
def target(request):
    pytest.importorskip(request.param.replace("-", "_"))
    return request.param


@pytest.mark.parametrize("is_mapped", [False, True])
def test_the_kernel_matches_the_cpu_for_every_format_and_size(is_mapped):
    with CudaEngine(get_gpu(), TorchBackend(lambda view: {"echo": view}, VIEW.size), "") as engine:
        engine.use_mapped_memory = is_mapped
        for seed, (lens, pixel_format) in enumerate(itertools.product(LENSES, PixelFormat)):
            table = get_remap_table(lens, VIEW, seed % 4 * 90)
            image = RawImage(create_noise_image(lens.size, pixel_format, seed), pixel_format, table)
            assert_matches_cpu_view(engine.submit({"view": image}).get_outputs()["echo"], image)


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("pixel_format", PixelFormat)
def test_the_pipeline_with_pytorch_as_the_network(network, demo_frames, pixel_format, is_mapped):
    backend = TorchBackend(lambda view: network(view) | {"echo": view}, VIEW.size)
    table = get_remap_table(Lens.create_ideal((640, 640), 185, 320), VIEW)
    images = [
        RawImage(convert_pixel_format(f, pixel_format), pixel_format, table) for f in demo_frames
    ]
    with CudaEngine(get_gpu(), backend, "PyTorch") as engine:
        engine.use_mapped_memory = is_mapped
        requests = [engine.submit({"view": image}) for image in images]
        results = [request.get_outputs() for request in requests]
        assert engine.uses_graphs
    for result, image in zip(results, images, strict=True):
        assert_matches_cpu_view(result["echo"], image)
    views = np.stack([result["echo"] for result in results]).astype(np.uint8)
    points = np.stack([result["points"] for result in results])
    assert get_mean_distance(points, run_reference(network, views)["points"]) < 0.001


def test_a_directory_with_no_plan_gets_one_and_agrees_with_pytorch(
    network, tmp_path, demo_frames, target
):
    directory = shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    with edge.Tracker(directory, DEMO / "lens.json", rotate=0, target=target) as tracker:
        with ThreadPoolExecutor(2) as pool:
            joints = [pose.joints for pose in pool.map(tracker.track, demo_frames)]
        assert tracker.engine.uses_graphs
    views = np.stack([tracker.estimator.table.remap(frame) for frame in demo_frames])
    assert get_mean_distance(joints, run_reference(network, views)["points"][:, :NECK]) < 0.01
    assert not (directory / "model.plan").exists()


@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
def test_parity_on_the_plan_itself(tmp_path, precision, target):
    options = "--precision", precision, "--target", target, "--no-make-default"
    run_command("edge.build", *options, "--out", tmp_path / "engine")
    assert json.loads((tmp_path / "engine" / "manifest.json").read_text())["plan"]["verified"]


@pytest.mark.parametrize("frames_fit", [True, False])
def test_training_converges_whether_or_not_the_frames_fit(
    network, tmp_path, monkeypatch, frames_fit
):
    from edge.training import loop

    if not frames_fit:
        monkeypatch.setattr(loop, "try_copy_to_device", lambda device, planes: None)
    data = CachedDataset(BUNDLED_FRAMES, VIEW)
    network.joints.place.weight.data.zero_()  # which raises MPJPE above 400 mm
    trainer = loop.Trainer(network, replace(network.default_training, epochs=20), data, tmp_path, 0)
    trainer.fit(data, "a test")
    assert trainer.device.type == "cuda" and trainer.best_error < 200
