import os
import socket

import cv2
import pytest
from helpers import run_command, write_bvh
from hypothesis import settings

import edge
from edge.common.files import DEMO
from edge.engine.directory import SHIPPED_ENGINE
from edge.engine.gpu import is_gpu_present

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not is_gpu_present():
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Isolates our cache and the default engine, but leaves other libraries their caches."""
    os.environ["SEGDEPTH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("session"))
        yield


@pytest.fixture(autouse=True)
def private_working_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def demo_frames():
    capture = cv2.VideoCapture(str(DEMO / "clip.mp4"))
    return [capture.read()[1] for _ in range(60)]


@pytest.fixture(scope="session")
def _tracker():
    with edge.Tracker(SHIPPED_ENGINE) as tracker:
        yield tracker


@pytest.fixture
def tracker(_tracker):
    _tracker.forget()
    return _tracker


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """A small data set from the real command, with five subjects' motion."""
    root = tmp_path_factory.mktemp("rendered")
    for subject in range(1, 6):
        write_bvh(root / "motion" / f"{subject}_01.bvh", seed=subject)
    sizes = "--train", 60, "--val", 6, "--test", 10, "--size", 128
    run_command("edge.render", "--motion", root / "motion", "--out", root / "set", *sizes)
    return root / "set"


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(2)
        yield udp
