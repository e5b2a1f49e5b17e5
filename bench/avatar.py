"""python bench/avatar.py"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from pythonosc.osc_packet import OscPacket
from reporting import Row, report_tables

from edge import Tracker
from edge.cli.command import run_command
from edge.cli.options import Count, OptionalDirectory, OptionalFile, Seed
from edge.cli.terminal import print_status
from edge.common.arrays import Array
from edge.common.files import DEMO, check_can_write
from edge.geometry.calibration import Calibration
from edge.geometry.skeleton import POINTS
from edge.inputs.headset import FilePoseSource
from edge.inputs.recording_layout import TRUTH_FILE
from edge.outputs.bvh import BvhSink
from edge.outputs.jsonl import JsonLinesSink
from edge.outputs.osc import OscSink
from edge.outputs.sink import Sink
from edge.outputs.trackers import parse_trackers
from edge.outputs.video import VideoSink
from edge.outputs.vmc import VmcSink
from edge.renderer.dataset import get_process_renderer
from edge.renderer.recording import CaptureSettings, create_square_lens, record_clip
from edge.renderer.scripted import MOVEMENTS, create_plain_scene, create_scripted_clip
from edge.tracking.fusion import FusionModel
from edge.tracking.result import Result
from edge.tracking.world import WorldSolver

FRAME_RATE, SECONDS = 60, 3


def receive_trackers(directory: Path) -> Array:
    """Return the (frames, 8, 3) tracker positions that edge.run sends, in Unity's axes."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(0.3)
        command = [sys.executable, "-m", "edge.run", "--input", ".", "--trackers", "all"]
        command += ["--osc", f"127.0.0.1:{receiver.getsockname()[1]}"]
        frames: list[object] = []
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
            while True:
                try:
                    messages = OscPacket(receiver.recv(65536)).messages
                except TimeoutError:
                    if process.poll() is None:
                        continue
                    return np.array(frames)
                sent = {timed.message.address: timed.message.params for timed in messages}
                frames.append([sent[f"/tracking/trackers/{n}/position"] for n in range(1, 9)])


def measure_movements(seed: int, temporary: Path) -> Row:
    """Render and track one wearer's movements, and compare the end of each with its start."""
    sent, truth = {}, {}
    for movement in MOVEMENTS:
        rng, directory = np.random.default_rng(seed), temporary / f"{seed}-{movement}"
        if not (directory / TRUTH_FILE).exists():
            clip = create_scripted_clip(movement, SECONDS, FRAME_RATE)
            scene, settings = create_plain_scene(rng), CaptureSettings(create_square_lens(320))
            record_clip(
                directory,
                get_process_renderer().randomize_textures(rng),
                scene,
                clip,
                settings,
                rng,
            )
        sent[movement] = receive_trackers(directory)
        truth[movement] = np.load(directory / TRUTH_FILE)["points"]

    def get_displacement(positions: Array) -> Array:
        return 1000 * (
            positions[-FRAME_RATE // 2 :].mean(axis=0)
            - positions[FRAME_RATE // 2 : FRAME_RATE].mean(axis=0)
        )

    foot, still = POINTS.index("LeftFoot"), sent["still"][FRAME_RATE:]
    jitter = np.sqrt(((still - still.mean(axis=0)) ** 2).sum(axis=2).mean(axis=0))
    return {
        "Wearer": seed,
        "Foot raised": get_displacement(sent["raise"])[1, 1],
        "(true rise)": get_displacement(truth["raise"])[foot, 1],
        "Foot forward": get_displacement(sent["step"])[1, 2],
        "(true step)": -get_displacement(truth["step"])[foot, 2],
        "Feet in a 30° nod": np.linalg.norm(get_displacement(sent["nod"])[1:3], axis=1).max(),
        "Jitter RMS, hip and feet": 1000 * np.sqrt((jitter[:3] ** 2).mean()),
        "Worst of 8": 1000 * jitter.max(),
    }


def track_demo() -> list[Result]:
    with Tracker(lens=DEMO / "lens.json") as tracker:
        return list(tracker.stream_results(DEMO / "clip.mp4", DEMO / "headset.jsonl"))


def time_outputs(results: list[Result], frames: int, temporary: Path) -> Row:
    def time_calls(
        function: Callable[[Result], object], count: int = frames, retime: bool = True
    ) -> float:
        elapsed = 0.0
        for index in range(count):
            result = results[index % len(results)]
            if retime:
                result = replace(result, frame=replace(result.frame, time=index / 30))
            start = time.perf_counter()
            function(result)
            elapsed += time.perf_counter() - start
        return 1000 * elapsed / count

    solver, headset = (
        WorldSolver(FusionModel(), Calibration(floor=0), uses_headset=True),
        FilePoseSource(DEMO / "headset.jsonl"),
    )

    def solve_world(result: Result) -> None:
        solver.update(result.pose, result.time, headset.get_pose(result.frame))

    row = {"Fusion": time_calls(solve_world, retime=False)}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        address, trackers = f"127.0.0.1:{receiver.getsockname()[1]}", parse_trackers("all")
        sinks: dict[str, Sink] = {
            "OSC": OscSink(address, trackers),
            "VMC": VmcSink(address, trackers),
            "JSONL": JsonLinesSink(temporary / "out.jsonl"),
            "BVH": BvhSink(temporary / "out.bvh", 30),
            "Video": VideoSink(temporary / "out.mp4", 30),
        }
        for name, sink in sinks.items():
            with closing(sink):
                row[name] = time_calls(sink.write)
    return row


def main(
    wearers: Count = 10,
    first: Seed = 200,
    frames: Count = 10_000,
    keep: OptionalDirectory = None,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Measure what reaches an avatar, on rendered wearers whose true motion is known.

    Args:
        wearers: How many random wearers and rooms to render.
        first: The first wearer's seed. Tune on others than the default ones.
        frames: How many frames to time each output over.
        keep: A directory to keep the clips in, so that a later run need not render them.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    with tempfile.TemporaryDirectory() as directory:
        temporary, rows = Path(directory), []
        for seed in range(first, first + wearers):
            print_status(f"Rendering and tracking wearer {seed}")
            rows.append(measure_movements(seed, keep or temporary))
        results = {
            "Trackers received over OSC, in millimetres.": rows,
            f"Milliseconds a frame, over {frames} frames.": [
                time_outputs(track_demo(), frames, temporary)
            ],
        }
    report_tables(results, json)


if __name__ == "__main__":
    run_command(main, extra="dev")
