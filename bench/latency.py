"""python bench/latency.py"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import runners
from benchmark_process import BenchmarkProcess
from reporting import Row, compute_percentiles, print_table, save_results
from stock_runners import REFERENCE, STOCK_BACKENDS, create_stock_runner
from synthetic_inputs import create_xr_egopose_frames

from edge import Tracker
from edge.cli.command import run_command
from edge.cli.options import OptionalDirectory, OptionalFile, OptionalPath, Seconds, with_metavar
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write
from edge.compiler.samples import Samples, load_parity_samples
from edge.data.reader import choose_data
from edge.engine.directory import EngineDirectory
from edge.engine.target import TargetName
from edge.evaluation.metrics import compute_mpjpe
from edge.geometry.lens import Lens
from edge.inputs.factory import open_camera
from edge.model.weights import choose_weights, find_weights

TORCH_ENGINE = "Our CUDA runtime around PyTorch FP16"
ACCURACY_FRAME_COUNT = 200
ROUND_COUNT = 10


@dataclass(frozen=True)
class Case:
    network: str
    path: str
    weights: Path | None
    engine: Path | None = None
    target: TargetName = "auto"
    mediapipe_python: Path | None = None
    build_error: str | None = None


def main(
    engine: OptionalDirectory = None,
    data: OptionalPath = None,
    camera: Annotated[str | None, with_metavar("DEVICE")] = None,
    all: bool = False,
    only: Annotated[tuple[str, ...], with_metavar("WORD [WORD ...]")] = ("",),
    target: TargetName = "auto",
    json: OptionalFile = None,
    paper_weights: OptionalFile = None,
    mediapipe: Annotated[Path | None, with_metavar("PYTHON")] = None,
    plot: OptionalFile = None,
    seconds: Seconds = 5.0,
    overwrite: bool = False,
) -> None:
    """Time a decoded 1280×800 frame to a pose, against PyTorch, with accuracy beside each time.

    Args:
        engine: An engine directory. By default the last build, or else the one in the package.
        data: Labelled frames. Only the part that a build holds out is used.
        camera: Also time this camera, from capture to pose.
        all: Build and time both networks at each precision, and every stock path.
        only: With --all, time only the paths whose names contain one of these words, such as INT8.
        target: Where our engines run.
        json: Write the results here as well.
        paper_weights: Trained weights for paper. Without them it is timed only.
        mediapipe: A Python that has mediapipe 0.10.21, to time MediaPipe Pose with.
        plot: Draw latency against accuracy in this image file.
        seconds: How long to time each path.
        overwrite: Replace the --json and --plot files if they exist.
    """
    check_can_write([json, plot], overwrite)
    if not all and (only != ("",) or paper_weights):
        raise UserError("--only and --paper-weights have no effect without --all.")
    data_description = choose_data(data)[1]
    print_status(f"Data: {data_description}")
    rows = []
    with tempfile.TemporaryDirectory() as name:
        temporary = Path(name)
        groups = [_list_engine_cases(engine, target)] if engine or not all else []
        for network, weights in (("headset", None), ("paper", paper_weights)) if all else ():
            groups.append(_list_all_cases(network, weights, data, temporary, only, target))
        if mediapipe:
            groups[0].append(Case("MediaPipe Pose", "MediaPipe", None, mediapipe_python=mediapipe))
        for cases in groups:
            view = choose_weights(cases[0].network, cases[0].weights).network.spec.view
            samples = load_parity_samples(data, view, ACCURACY_FRAME_COUNT)
            rows += _compare_cases(cases, samples, view, temporary, seconds)

    print_table("Frame to pose, in milliseconds. MPJPE and drift are in millimetres.", rows)
    labelled_count = int(samples.is_labelled.sum())
    print(f"\nAccuracy is on {labelled_count} held-out labelled frames of {data_description}.")
    results: dict[str, Any] = {"data": data_description, "paths": rows}
    if camera:
        results["camera"] = [time_camera(camera, engine, target, seconds)]
        print_table("Capture to pose, in milliseconds.", results["camera"])
    save_results(results, json)
    if plot:
        _plot_results(rows, plot)


def _list_engine_cases(engine: Path | None, target: TargetName) -> list[Case]:
    directory = EngineDirectory.open(engine)
    manifest = directory.manifest
    print_status(f"Engine: {directory.describe()}")
    weights = find_weights(manifest.weights_sha256)
    if manifest.training_data and not weights:
        raise UserError(
            f"{manifest.weights_file_name} has moved or changed. Build the engine again."
        )
    path = f"SegDepth Edge {manifest.precision.upper()}"
    return [
        Case(manifest.network, REFERENCE, weights),
        Case(manifest.network, path, weights, directory.path, target),
    ]


def _list_all_cases(
    network: str,
    weights: Path | None,
    data: Path | None,
    temporary: Path,
    only: tuple[str, ...],
    target: TargetName,
) -> list[Case]:
    def is_selected(path: str) -> bool:
        return path == REFERENCE or any(word in path for word in only)

    weights = choose_weights(network, weights).path
    paths = filter(is_selected, (*STOCK_BACKENDS, TORCH_ENGINE))
    cases = [Case(network, path, weights, target=target) for path in paths]
    for precision in ("fp32", "fp16", "int8"):
        if not is_selected(path := f"SegDepth Edge {precision.upper()}"):
            continue
        print_status(f"Building {network} at {precision.upper()}")
        engine = temporary / f"{network}-{precision}"
        command = [
            sys.executable,
            "-m",
            "edge.build",
            "--precision",
            precision,
            "--out",
            str(engine),
        ]
        command += ["--weights", str(weights)] if weights else ["--model", network]
        command += ["--data", str(data)] if data else []
        command += ["--target", target, "--no-make-default", "--frames", "120" if weights else "8"]
        build = subprocess.run(command, capture_output=True, text=True)
        error = build.stderr.rpartition("error: ")[2].strip() if build.returncode else None
        cases.append(Case(network, path, weights, engine, target, build_error=error))
    return cases


def _compare_cases(
    cases: list[Case], samples: Samples, view: Lens, temporary: Path, seconds: float
) -> list[Row]:
    """The first case is the reference.

    A machine's speed drifts, so each other case alternates with it, and their ratio is the median
    over those rounds.
    """
    has_labels = samples.is_labelled.any()
    selected = samples.is_labelled if has_labels else slice(None)
    views, frames_path = samples.views[selected], temporary / "frames.npy"
    if not frames_path.exists():
        np.save(frames_path, create_xr_egopose_frames(views[:16], view))

    def start_process(case: Case) -> closing[BenchmarkProcess]:
        return closing(BenchmarkProcess(partial(_create_runner, case, temporary), frames_path))

    def measure_accuracy(case: Case, process: BenchmarkProcess) -> Row:
        if expected is None or (points := process.infer_points(views)) is None:
            reason = "another network" if case.mediapipe_python else "random weights"
            return {"Note": f"timed only: {reason}"}
        return {
            "MPJPE": compute_mpjpe(points, samples.points[selected]) if has_labels else None,
            "Drift": 1000 * float(np.linalg.norm(points - expected, axis=-1).mean()),
        }

    def measure_case(case: Case) -> Row:
        print_status(f"Timing {case.network}: {case.path}")
        if case.build_error:
            return {"Note": f"not run: {case.build_error}"}
        try:
            with start_process(case) as process:
                speed_up = 1 / np.median(
                    [
                        process.time_round(seconds / ROUND_COUNT)
                        / reference.time_round(seconds / ROUND_COUNT)
                        for _ in range(ROUND_COUNT)
                    ]
                )
                return (
                    process.summarize() | {"Speed-up": speed_up} | measure_accuracy(case, process)
                )
        except Exception as error:  # one path's failure is a result, and must not stop the others
            return {"Note": f"not run: {error}"}

    with start_process(cases[0]) as reference:
        reference.time_round(seconds / ROUND_COUNT)
        expected = reference.infer_points(views) if cases[0].weights else None
        other_rows = [measure_case(case) for case in cases[1:]]
        first_row = (
            reference.summarize() | {"Speed-up": 1.0} | measure_accuracy(cases[0], reference)
        )
    rows = zip(cases, [first_row, *other_rows], strict=True)
    return [{"Network": case.network, "Path": case.path} | row for case, row in rows]


def _create_runner(case: Case, temporary: Path) -> runners.Runner:
    if case.engine:
        return runners.create_engine_runner(case.engine, case.target)
    if case.mediapipe_python:
        return runners.create_mediapipe_runner(case.mediapipe_python, temporary / "frames.npy")
    if case.path == TORCH_ENGINE:
        return runners.create_torch_engine_runner(case.network, case.weights)
    return create_stock_runner(case.path, case.network, case.weights, case.target, temporary)


def time_camera(camera: str, engine: Path | None, target: TargetName, seconds: float) -> Row:
    with Tracker(engine, rotate=0, target=target) as tracker, open_camera(camera) as source:
        deadline, latencies = time.monotonic() + 2 * seconds, []
        for result in tracker.stream_results(source):
            if result.frame.image is not None:
                latencies.append(1000 * (time.monotonic() - result.frame.capture_time))
            if time.monotonic() > deadline:
                break
    if not latencies:
        raise UserError(f"{camera} gave no frames.")
    return {
        "Camera": source.description,
        **compute_percentiles(latencies),
        "Dropped": source.dropped_count,
    }


def _plot_results(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    scored = [row for row in rows if row.get("MPJPE")]
    for row, marker in zip(scored, "osD^vP*Xph<>" * 2, strict=False):
        label = f"{row['Network']}, {row['Path']}"
        axes.scatter(row["p50"], row["MPJPE"], 60, marker=marker, label=label)
    axes.set(xlabel="Frame to pose, p50 (ms)", ylabel="MPJPE (mm)", xlim=0)
    axes.set_ylim(0, 1.3 * max(row["MPJPE"] for row in scored))
    axes.grid(alpha=0.3)
    axes.legend(ncols=2, fontsize=8, loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    run_command(main, extra="bench")
