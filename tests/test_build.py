import gc
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch
from graph_rules import check_graph
from helpers import get_refusal, run_command

import edge
from edge import UserError, build
from edge.common.files import DEMO
from edge.compiler import builder, gates, samples
from edge.compiler.backends import run_unoptimized
from edge.compiler.calibrate import calibrate
from edge.compiler.graph import (
    count_multiply_adds,
    create_blank_view,
    iterate_layers,
    trace_pose_graph,
)
from edge.compiler.parity import measure_parity
from edge.data.reader import BUNDLED_FRAMES
from edge.engine import cpu, openvino_passes
from edge.engine.directory import SHIPPED_ENGINE, EngineDirectory
from edge.engine.gpu import is_gpu_present
from edge.evaluation.reference import run_reference
from edge.geometry.remap import VIEWS
from edge.model import weights

no_gpu = pytest.mark.skipif(is_gpu_present(), reason="this is how builds go with no GPU")


@pytest.fixture(autouse=True)
def reduce_calibration_frames(monkeypatch):
    monkeypatch.setattr(samples, "CALIBRATION_FRAMES", 2)


def read_report(directory):
    return json.loads((directory / "report.json").read_text())


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@no_gpu
def test_the_default_build(tmp_path):
    process = run_command("edge.build", "--target", "tensorrt", cwd=tmp_path)
    assert "bundled" in process.stderr and "calibration/xr-egopose" in process.stderr
    directory = tmp_path / "engines" / "headset-int8"
    assert check_graph(directory / "model.onnx") > 20
    plan, report = EngineDirectory.open(directory).manifest.plan, read_report(directory)
    assert plan["verified"] is False and (directory / "model.plan").stat().st_size > 1e6
    assert [p["backend"].split()[0] for p in report["parity"]] == ["ONNX", "OpenVINO"]
    assert all(p["drift"]["mean"] < 6 for p in report["parity"]) and report["int8_share"] >= 0.9
    statuses = {gate["name"]: gate["status"] for gate in report["gates"]}
    skipped = [name for name, status in statuses.items() if status != "passed"]
    assert len(statuses) == 8 and skipped == ["MPJPE rise", "Drift on other scenes", "Plan has run"]
    assert all(gate["reason"] in (directory / "report.md").read_text() for gate in report["gates"])
    assert "confidence and presence" in report["in_float"]["joints.judge"]
    assert "epochs" not in process.stderr
    sources = [name for split in report["splits"].values() for name in split["sources"]]
    assert len(sources) == len(set(sources)) and report["disjoint_by"] == "characters"

    def describe_default_engine(working_directory, status=0):
        return run_command(
            "edge.run", "--demo", "--frames", 1, cwd=working_directory, status=status
        ).stderr

    moved = tmp_path / "moved"
    moved.mkdir()
    (tmp_path / "engines").rename(moved / "engines")
    assert "in engines/headset-int8" in describe_default_engine(moved)
    assert str(SHIPPED_ENGINE) in describe_default_engine(tmp_path)
    shutil.rmtree(moved / "engines" / "headset-int8")
    assert "default engine engines/headset-int8 is missing" in describe_default_engine(moved, 2)


@no_gpu
@pytest.mark.parametrize(
    ("model", "precision"), [("headset", "fp16"), ("paper", "fp16"), ("paper", "int8")]
)
def test_real_tensorrt_plans_of_both_networks(tmp_path, model, precision):
    out = tmp_path / "engine"
    build.main(precision, model, target="tensorrt", out=out, frames=2, make_default=False)
    assert (check_graph(out / "model.onnx") > 100) == (precision == "int8")
    assert (out / "model.plan").stat().st_size > 1e6
    if precision == "fp16":
        graph = onnx.load(out / "model.onnx").graph
        types = {
            tensor.data_type for tensor in graph.initializer if tensor.name.endswith("conv1.weight")
        }
        assert types == {onnx.TensorProto.FLOAT16}
        assert "simulated" in read_report(out)["parity"][0]["backend"]
    if model == "paper":
        assert "untrained" in get_refusal("edge.run", "--demo", "--engine", out)


@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_openvino_adds_no_error_of_its_own(tmp_path, instructions):
    views = samples.load_parity_samples(None, VIEWS["fisheye"], 24).views
    np.save(tmp_path / "views.npy", views)
    script = """if True:
        import numpy, edge
        with edge.Tracker(edge.engine.directory.SHIPPED_ENGINE, target="cpu") as tracker:
            outputs = tracker.engine.infer({"view": numpy.load("views.npy")})
            numpy.save("points.npy", outputs["points"])
    """
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    exact = run_reference(weights.load_weights(weights.SHIPPED_WEIGHTS).network, views)["points"]
    meant = run_unoptimized(SHIPPED_ENGINE / "model.onnx", views)["points"]
    ours = np.load(tmp_path / "points.npy")
    drift = [np.linalg.norm(points - exact, axis=-1).mean() for points in (ours, meant)]
    assert drift[0] < 1.25 * drift[1]


def test_quantizing_a_pool_once_changes_no_result(monkeypatch):
    graph, views = SHIPPED_ENGINE / "model.onnx", np.load(SHIPPED_ENGINE / "reference.npz")["views"]
    model = cpu.import_openvino().Core().read_model(graph)
    before = len(model.get_ops())
    openvino_passes.remove_pool_requantization(model)
    assert len(model.get_ops()) < before

    once = cpu.CpuEngine(graph).infer({"view": views})["points"]
    monkeypatch.setattr(openvino_passes, "remove_pool_requantization", lambda model: None)
    assert once == pytest.approx(cpu.CpuEngine(graph).infer({"view": views})["points"], abs=1e-6)


def test_the_pose_graph_of_paper_does_less_for_the_same_result():
    network = weights.choose_weights("paper", None).network
    for layer in (
        *network.segdepth.decoder.grow.modules(),
        *network.segdepth.depth_features.modules(),
    ):
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var.fill_(0.01)  # so that a fault in the decoder would reach the pose
    traced = trace_pose_graph(network)
    view = torch.randint_like(create_blank_view(network), 256)
    with torch.no_grad():
        expected = network(view)["points"]
    assert (traced(view)["points"] - expected).abs().max() < 1e-4 * expected.abs().max()
    assert sum(count_multiply_adds(*pair) for pair in iterate_layers(traced)) == pytest.approx(
        18.45e9, rel=0.01
    )


@no_gpu
def test_a_wrong_scale_is_refused_and_the_last_engine_stays(tmp_path, monkeypatch):
    def calibrate_badly(*arguments):
        plan = calibrate(*arguments)
        return replace(plan, scales={name: 30 * scale for name, scale in plan.scales.items()})

    calibrate, out = builder.calibrate, shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    monkeypatch.setattr(builder, "calibrate", calibrate_badly)
    with pytest.raises(UserError, match=r"(?s)joints drift.*`precision` to fp16"):
        build.main(out=out, frames=8, overwrite=True)
    assert read_files(out) == read_files(SHIPPED_ENGINE)
    assert "refused" in (tmp_path / "engine.refused" / "report.md").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["engine", "engine.refused"]


def test_an_interrupted_build_leaves_the_last_engine(tmp_path, monkeypatch):
    def interrupted(traced, view, path):
        path.write_text("half a graph")
        raise KeyboardInterrupt

    monkeypatch.setattr(builder, "export_onnx", interrupted)
    out = shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    with pytest.raises(KeyboardInterrupt):
        build.main("fp32", out=out, frames=2, target="cpu", overwrite=True)
    assert read_files(out) == read_files(SHIPPED_ENGINE) and list(tmp_path.iterdir()) == [out]


@no_gpu
def test_fp16_overflow_is_refused_though_the_cpu_hides_it(tmp_path):
    network = weights.load_weights(weights.SHIPPED_WEIGHTS).network
    block = network.heatmap.layer2[1]
    folded = trace_pose_graph(network).get_submodule("heatmap.layer2.1.conv1")
    gain = 6e4 / max(folded.weight.abs().max(), folded.bias.abs().max())
    with (
        torch.no_grad()
    ):  # the same function, with weights that fit in half and outputs that do not
        block.bn1.weight *= gain
        block.bn1.bias *= gain
        block.conv2.weight /= gain
    weights.save_weights(network, tmp_path / "hot.safetensors", "a test")
    with pytest.raises(UserError, match=r"non-finite.*simulated"):
        build.main("fp16", weights=tmp_path / "hot.safetensors", out=tmp_path / "e", frames=8)
    assert read_report(tmp_path / "e.refused")["parity"][1]["non_finite"] == 0


def test_weights_no_better_than_the_mean_pose_are_refused(tmp_path):
    network = weights.load_weights(weights.SHIPPED_WEIGHTS).network
    network.spec = replace(network.spec, mean=(0.5,) * 3, std=(0.5,) * 3)
    weights.save_weights(network, tmp_path / "wrong.safetensors", "a test")
    with pytest.raises(UserError, match="no better than the mean pose"):
        build.main("fp32", weights=tmp_path / "wrong.safetensors", out=tmp_path / "e", frames=30)


def test_a_directory_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(UserError, match="files that no build wrote"):
        build.main(out=tmp_path, target="cpu")


def test_an_engine_is_replaced_only_on_request_and_files_beside_it_are_kept(tmp_path, monkeypatch):
    def export_while_the_user_saves(*arguments):
        (out / "notes.txt").write_text("mine")
        export_onnx(*arguments)

    export_onnx, out = builder.export_onnx, shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    monkeypatch.setattr(builder, "export_onnx", export_while_the_user_saves)
    with pytest.raises(UserError, match="`overwrite`"):
        build.main("fp32", out=out, frames=2, target="cpu")
    build.main("fp32", out=out, frames=2, target="cpu", overwrite=True)
    assert EngineDirectory.open(out).manifest.precision == "fp32"
    assert (out / "notes.txt").read_text() == "mine"


def test_the_gates():
    rng, count = np.random.default_rng(0), 2000
    truth = rng.normal(size=(count, 17, 3))
    labelled = samples.Samples(np.zeros(count), truth, np.full(count, "Walking"), [])
    error = rng.normal(0, 0.04, truth.shape)
    reference = {"points": truth + error, "presence": np.ones((count, 1))}

    def list_failures(**changed):
        results = gates.check_parity(
            measure_parity("x", reference | changed, reference, labelled), 10
        )
        return [gate.reason for gate in results if gate.status == "failed"]

    rare = (np.arange(count) < 50)[:, None]
    assert list_failures(points=truth + 1.005 * error) == []
    assert list_failures(points=truth + 1.02 * error) == ["MPJPE changes by +2.0%"]
    assert list_failures(points=truth + error + 0.01) == ["joints drift 17.3 mm on average"]
    assert list_failures(points=truth + error + 0.05 * rare[..., None]) == [
        "1% of frames drift over 86.6 mm"
    ]
    assert list_failures(presence=1.0 - rare) == ["`tracked` agrees on 97.5% of frames"]
    assert "50 of 2000 frames have non-finite values" in list_failures(
        presence=np.where(rare, np.nan, 1)
    )


def write_frames(directory, images):
    (directory / "rgba").mkdir(parents=True)
    shutil.copy(DEMO / "lens.json", directory)
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / "rgba" / f"{index}.jpg"), image)
    return directory


def test_near_duplicates_never_stand_on_both_sides_of_a_split(tmp_path, demo_frames):
    rng = np.random.default_rng(0)
    copies = [
        demo_frames[0] * rng.uniform(0.7, 1) + rng.normal(0, 4, (640, 640, 3)) for _ in range(16)
    ]
    copies = [copy.clip(0, 255).astype(np.uint8) for copy in copies]
    with pytest.raises(UserError, match="only 1 distinct"):
        samples.load_splits(write_frames(tmp_path / "copies", copies), None, VIEWS["fisheye"], 8)

    # The same frames under another name, among others
    leaked = tmp_path / "leaked"
    for path in sorted(BUNDLED_FRAMES.iterdir())[:6]:
        shutil.copytree(path, leaked / path.name)
    alone = shutil.copytree(leaked, tmp_path / "alone")
    splits = samples.load_splits(alone, leaked, VIEWS["fisheye"], 30)
    assert (splits.duplicate_count, len(splits.parity.views)) == (4, 26)


@no_gpu
def test_calibration_on_one_dim_scene_is_refused_by_the_bundled_frames(tmp_path, demo_frames):
    data = write_frames(tmp_path / "dim", [frame // 6 for frame in demo_frames])
    with pytest.raises(UserError, match="on the bundled frames"):
        build.main(data=data, out=tmp_path / "engine", frames=8, max_drift=7)


def test_a_test_set_is_never_calibrated_on(rendered):
    splits = samples.load_splits(rendered, None, VIEWS["fisheye"], 50)
    assert [name[:4] for name in splits.parity.sources] == ["test"]
    assert not any(
        n.startswith("test") for n in splits.calibration.sources + splits.range_selection.sources
    )
    with pytest.raises(UserError, match="overlaps"):
        samples.load_splits(rendered, rendered / "TestSet", VIEWS["fisheye"], 50)


def test_a_video_or_a_lone_rgba_directory_can_calibrate(tmp_path):
    (tmp_path / "rgba").mkdir()
    for number, path in enumerate(sorted(BUNDLED_FRAMES.glob("*/*/*/rgba/*"))[:15]):
        shutil.copy(path, tmp_path / "rgba" / f"someone.rgba.{number:04d}.jpg")
    for data in (DEMO / "clip.mp4", tmp_path / "rgba"):
        splits = samples.load_splits(data, None, VIEWS["fisheye"], 4)
        assert splits.disjoint_by == "time ranges"
        assert (
            splits.calibration.views.shape == (2, 192, 192, 3)
            and not splits.parity.is_labelled.any()
        )


def test_the_benchmark(tmp_path):
    process = run_command("bench/latency.py", "--seconds", 0.1, "--json", tmp_path / "a.json")
    pytorch, ours = json.loads((tmp_path / "a.json").read_text())["paths"]
    assert ours["Path"] in process.stdout and ours["Network"] == "headset"
    assert ours["Drift"] < 6 and ours["MPJPE"] == pytest.approx(pytorch["MPJPE"], rel=0.02)


def test_calibrating_keeps_no_activations():
    def count_tensors():
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    traced = trace_pose_graph(edge.model.create(edge.model.get_default_spec("headset", 0.125, 64)))
    views = np.random.default_rng(0).integers(256, size=(4, 64, 64, 3), dtype=np.uint8)
    before = count_tensors()
    calibrate(traced, views, views)
    assert count_tensors() <= before
