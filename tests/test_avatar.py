"""The real command, from rendered video to what a receiver, a parser and a browser get."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import bvhio
import numpy as np
import pytest
from helpers import call_in_subprocess, get_arguments, run_command, wait_until
from osc_reader import read_bundle
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from edge.renderer.motion import Clip
from edge.renderer.recording import CaptureSettings, create_square_lens, record_clip
from edge.renderer.renderer import Renderer
from edge.renderer.scripted import create_plain_scene, create_scripted_clip


def render_step_and_raise(directory):
    postures = np.concatenate(
        [create_scripted_clip(move, 1.5, 30).postures for move in ("step", "raise")]
    )
    rng, clip = np.random.default_rng(1), Clip("both", postures, np.zeros((90, 3)), 30)
    scene, settings = create_plain_scene(rng), CaptureSettings(create_square_lens(320))
    record_clip(directory, Renderer().randomize_textures(rng), scene, clip, settings, rng)


def test_a_raised_foot_and_a_step_reach_osc_and_bvh(tmp_path):
    call_in_subprocess(render_step_and_raise, tmp_path)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(2)
        inputs = "--input", "."
        run_command(
            "edge.run", *inputs, "--osc", receiver.getsockname()[1], "--bvh", "a.bvh", cwd=tmp_path
        )
        frames = [dict(read_bundle(receiver.recv(65536))) for _ in range(90)]
    left, right = (
        np.array([f[f"/tracking/trackers/{n}/position"] for f in frames]) for n in (2, 3)
    )
    assert left[44, 2] - left[14, 2] > 0.2
    assert left[89, 1] - left[14, 1] > 0.15 > right[89, 1] - right[14, 1]
    root = bvhio.readAsHierarchy(str(tmp_path / "a.bvh")).loadPose(89)
    heights = {joint.Name: joint.PositionWorld.y for joint, _, _ in root.layout()}
    assert heights["LeftFoot"] == pytest.approx(100 * left[89, 1], abs=6)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver) and not os.environ.get("CI"):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "disable-background-networking", "disable-component-update", "disable-sync"
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", *quiet):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@contextmanager
def open_preview(browser, *options):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    arguments = get_arguments("edge.run", *options, "--preview", "--preview-at", port)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            announced = next(line for line in process.stderr if "preview at" in line)
            assert announced.split()[-1] == f"http://127.0.0.1:{port}/"
            browser.get(announced.split()[-1])
            yield port
        finally:
            process.terminate()


def wait_for_text(browser, selector, text):
    wait_until(lambda: text in browser.find_element("css selector", selector).text, 30)


def get_canvas(browser, name):
    return browser.execute_script(f"return document.querySelector('#{name}').toDataURL()")


def test_the_preview_moves_can_be_turned_and_is_served_only_under_its_own_name(browser):
    with open_preview(browser, "--demo") as port:
        wait_for_text(browser, "[role=status]", "Tracking. Nothing is sent")
        for text in (" fps", " ms from capture", "% upper body", "Receiving headset poses"):
            wait_for_text(browser, "dl", text)
        images = set()
        wait_until(lambda: images.add(get_canvas(browser, "camera")) or len(images) > 2)
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/frame.jpg", headers={"Host": "elsewhere.example"})
        assert connection.getresponse().status == 403
    wait_for_text(browser, "[role=status]", "Waiting for the tracker")
    before, body = get_canvas(browser, "body"), browser.find_element("id", "body")
    webdriver.ActionChains(browser).drag_and_drop_by_offset(body, 60, 10).perform()
    assert get_canvas(browser, "body") != before


def test_the_preview_says_why_nothing_is_sent(browser, receiver):
    port = receiver.getsockname()[1]
    with open_preview(browser, "--demo", "--headset", f"vmt:127.0.0.1:{port}"):
        wait_for_text(browser, "[role=status]", "No headset pose is arriving")
        wait_for_text(browser, "[role=status]", "Start SteamVR")
    receiver.close()
    with open_preview(browser, "--demo", "--osc", port):
        wait_for_text(browser, "[role=status]", f"OSC to {port}: no program is listening")


def test_a_browser_plays_the_video(browser, tmp_path):
    run_command("edge.run", "--demo", "--frames", 45, "--video", tmp_path / "demo.mp4")
    browser.get((tmp_path / "demo.mp4").as_uri())
    video = "const video = document.querySelector('video'); video.muted = true;"
    browser.execute_script(f"{video} video.play()")
    WebDriverWait(browser, 30).until(
        lambda _: browser.execute_script(f"{video} return video.ended")
    )
    width, duration = browser.execute_script(f"{video} return [video.videoWidth, video.duration]")
    assert (width, duration) == (1024, pytest.approx(1.5, abs=0.1))


def test_vrchat_can_discover_the_listener():
    """In a network namespace of its own, so that mDNS reaches nothing but this test."""
    script = """if True:
        import json, subprocess, urllib.request, zeroconf
        from edge.inputs.oscquery import OscQueryPoseSource
        subprocess.run("ip link set lo up multicast on".split(), check=True)
        subprocess.run("ip route add 224.0.0.0/4 dev lo".split(), check=True)
        with zeroconf.Zeroconf(["127.0.0.1"]) as browser:
            listener, kind = OscQueryPoseSource(""), "_oscjson._tcp.local."
            # Both ends share one port here, so a unicast answer could go to either.
            multicast = zeroconf.DNSQuestionType.QM
            name = f"SegDepth-Edge-{listener.address[1]}.{kind}"
            found = browser.get_service_info(kind, name, 20_000, multicast)
        get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        url = f"http://{found.parsed_addresses()[0]}:{found.port}/"
        print(json.load(get(url + "?HOST_INFO"))["OSC_PORT"] == listener.address[1])
        print(*json.load(get(url))["CONTENTS"]["tracking"]["CONTENTS"]["vrsystem"]["CONTENTS"])
        listener.close()
    """
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "ip", "link"], capture_output=True).returncode:
        pytest.skip("network namespaces or iproute2 are not available")
    output = subprocess.check_output(
        [*isolated, sys.executable, "-c", script], text=True, timeout=60
    )
    assert output.split() == ["True", "head", "leftwrist", "rightwrist"]
