"""The kernel on the host, and the CUDA engine's calls to test doubles. test_gpu.py uses a GPU."""

import ctypes
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from fake_cuda import EchoNetwork, FakeGpu
from fake_tensorrt import FakeTensorRT
from helpers import LENSES, assert_matches_cpu_view, create_noise_image, get_mean_distance

import edge
from edge.common.files import compute_sha256
from edge.engine import cuda_graph, cuda_input, target, tensorrt, tuning
from edge.engine.cuda import CudaEngine
from edge.engine.directory import SHIPPED_ENGINE, EngineDirectory
from edge.engine.plan import build_plan
from edge.geometry.remap import ROTATIONS, VIEWS, get_remap_table
from edge.imaging.frame import PixelFormat
from edge.imaging.preprocess import RawImage, find_kernel

VIEW = VIEWS["fisheye"]


@pytest.fixture(scope="module")
def host_kernel(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("kernel") / "host.so", "kernel_on_host.cpp"
    flags = "-O2", "-Wall", "-Werror", "-shared", "-fPIC"
    subprocess.run(["g++", *flags, Path(__file__).with_name(source), "-o", library], check=True)
    function = ctypes.CDLL(library).preprocess
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int] * 6
    return function


@pytest.fixture
def gpu(host_kernel, monkeypatch):
    gpu = FakeGpu(host_kernel)
    monkeypatch.setattr(cuda_graph, "import_optional_module", lambda name: gpu.graph_api)
    monkeypatch.setattr(cuda_input, "find_kernel", lambda: Path("host"))
    return gpu


@pytest.fixture
def fake_tensorrt(gpu, monkeypatch, tmp_path):
    api = FakeTensorRT(gpu)
    monkeypatch.setenv("SEGDEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(target, "is_gpu_present", lambda: True)
    monkeypatch.setattr(target, "get_gpu", lambda: gpu)
    monkeypatch.setattr(tensorrt, "import_optional_module", lambda name: api)
    monkeypatch.setattr(tuning, "_ROUND_COUNT", 1)
    monkeypatch.setattr(tuning, "_CALLS_PER_ROUND", 1)
    return api


def create_echo_engine(gpu):
    return CudaEngine(gpu, EchoNetwork(gpu, VIEW.size), "echo")


def create_raw_image(lens, pixel_format, rotation=0, seed=0):
    table = get_remap_table(lens, VIEW, rotation)
    return RawImage(create_noise_image(lens.size, pixel_format, seed), pixel_format, table)


@pytest.mark.parametrize("lens", LENSES, ids=lambda lens: str(lens.size))
@pytest.mark.parametrize("pixel_format", PixelFormat)
def test_the_kernel_on_the_host_matches_the_cpu(gpu, lens, pixel_format):
    image = create_raw_image(lens, pixel_format, 90)
    assert_matches_cpu_view(
        create_echo_engine(gpu).submit({"view": image}).get_outputs()["echo"], image
    )


@pytest.mark.parametrize(
    ("case", "expected_calls"),
    [
        ("default", "upload record wait graph record sync"),
        ("mapped memory", "graph record sync"),
        ("no kernel", "upload record wait graph record sync"),
        ("no capture", "upload record wait kernel network download record sync"),
    ],
)
def test_call_order_with_no_allocation_after_the_first_frame(
    gpu, monkeypatch, case, expected_calls
):
    if case == "no kernel":
        monkeypatch.setattr(cuda_input, "find_kernel", lambda: None)
    gpu.can_capture = case != "no capture"
    engine = create_echo_engine(gpu)
    engine.use_mapped_memory = case == "mapped memory"
    for seed in range(3):
        gpu.calls.clear()
        image = create_raw_image(LENSES[0], PixelFormat.NV12, seed=seed)
        assert_matches_cpu_view(engine.submit({"view": image}).get_outputs()["echo"], image)
    assert gpu.calls == expected_calls.split()
    engine.close()
    assert (gpu.calls[-1], gpu.graphs, gpu.depth) == ("close", 0, 0)


def test_outputs_survive_the_reuse_of_their_buffers(gpu):
    engine, setups = (
        create_echo_engine(gpu),
        [(lens, r) for lens in LENSES[:2] for r in (*ROTATIONS, 30, 60)] * 2,
    )
    images = [
        create_raw_image(lens, PixelFormat.BGR, r, seed) for seed, (lens, r) in enumerate(setups)
    ]
    for request, image in [(engine.submit({"view": image}), image) for image in images]:
        assert_matches_cpu_view(request.get_outputs()["echo"], image)
    assert gpu.graphs == 16  # two slots for each of the eight most recent tables


def test_the_kernel_is_compiled_for_orin_and_desktop_gpus():
    if not find_kernel() and not os.environ.get("CI"):
        pytest.skip("nvcc was missing when the package was installed")
    fatbin, offset, architectures = find_kernel().read_bytes(), 16, set()
    while offset < len(fatbin):
        kind, header, size, architecture = struct.unpack_from("<H2xIQ12xI", fatbin, offset)
        architectures |= {architecture} if kind == 2 else set()
        offset += header + size
    assert {75, 86, 87, 89, 90} <= architectures


def test_a_plan_and_its_tuning_are_cached_for_each_device(fake_tensorrt, gpu, demo_frames, tracker):
    def count_builds_and_runs():
        fake_tensorrt.builds.clear()
        gpu.calls.clear()
        with edge.Tracker(SHIPPED_ENGINE) as gpu_tracker:
            counts = len(fake_tensorrt.builds), gpu.calls.count("graph")
            joints = gpu_tracker.track(demo_frames[0]).joints
        assert get_mean_distance(joints, tracker.track(demo_frames[0]).joints) < 0.015
        return counts

    # Four reference frames, two plans and two ways to transfer a frame
    assert count_builds_and_runs() == (2, 4 + 2 + 2)
    assert [(c.max_aux_streams, c.flags) for c in fake_tensorrt.builds] == [
        (0, {"TF32"}),
        (1, {"TF32"}),
    ]
    assert count_builds_and_runs() == (0, 4)
    gpu.identity["multiprocessors"] = 16  # another Orin module with the same name
    assert count_builds_and_runs() == (2, 8)


def test_a_damaged_plan_and_a_mismatched_timing_cache_are_replaced(fake_tensorrt, tmp_path):
    edge.Tracker(SHIPPED_ENGINE).close()
    for path in (*tmp_path.rglob("*.plan"), *tmp_path.rglob("timings")):
        path.write_bytes(b"from elsewhere")
    edge.Tracker(SHIPPED_ENGINE).close()
    assert [bool(config.timings) for config in fake_tensorrt.builds] == [False, True, False, True]
    assert next(tmp_path.rglob("*.plan")).read_bytes().startswith(b"plan")


@pytest.mark.parametrize(("memory_gib", "is_used"), [(8, True), (16, False)])
def test_a_directorys_plan_is_used_only_on_its_device(
    fake_tensorrt, gpu, tmp_path, memory_gib, is_used
):
    directory = shutil.copytree(SHIPPED_ENGINE, tmp_path / "engine")
    (directory / "model.plan").write_bytes(b"plan from the build")
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["hashes"]["model.plan"] = compute_sha256(directory / "model.plan")
    manifest["plan"] = {"builder": "TensorRT 10.3.0", **gpu.identity, "memory_gib": memory_gib}
    (directory / "manifest.json").write_text(json.dumps(manifest))
    edge.Tracker(directory).close()
    assert (b"plan from the build" in fake_tensorrt.loaded_plans) == is_used


def test_an_fp32_plan_has_tf32_off(fake_tensorrt):
    manifest = replace(EngineDirectory.open(SHIPPED_ENGINE).manifest, precision="fp32")
    build_plan(target.select_target("tensorrt"), SHIPPED_ENGINE / "model.onnx", manifest)
    assert [config.flags for config in fake_tensorrt.builds] == [set(), set()]


def test_tuning_takes_the_lowest_median(monkeypatch):
    clock, durations = [0.0], {"steady": iter([2] * 50), "one outlier": iter([500] + [1] * 49)}
    monkeypatch.setattr(time, "perf_counter", lambda: clock[-1])
    calls = {
        key: lambda key=key: clock.append(clock[-1] + next(durations[key])) for key in durations
    }
    assert tuning.find_fastest(calls) == "one outlier"


def test_an_unusable_gpu_falls_back_to_the_cpu_only_with_auto(monkeypatch, caplog, demo_frames):
    monkeypatch.setattr(target, "is_gpu_present", lambda: True)
    monkeypatch.setattr(target, "get_gpu", target.get_gpu.__wrapped__)
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    with edge.Tracker(SHIPPED_ENGINE) as tracker:
        assert "OpenVINO" in tracker.engine.description and tracker.track(demo_frames[0]).tracked
    assert "Using the CPU" in caplog.text and "make install" in caplog.text
    for arguments in (("tensorrt",), ("auto", True)):
        with pytest.raises(edge.UserError, match=r"(?s)make install.*`target` to cpu"):
            target.select_target(*arguments)
