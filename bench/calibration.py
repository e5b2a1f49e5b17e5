"""python bench/calibration.py"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from reporting import Row, report_tables
from scipy.spatial.transform import Rotation

from edge import Tracker
from edge.camera_calibration.chessboard import Board
from edge.cli.command import run_command
from edge.cli.options import Count, OptionalDirectory, OptionalFile, Seed
from edge.cli.terminal import print_status
from edge.common.files import check_can_write
from edge.geometry.calibration import Calibration, read_calibration, write_calibration
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.geometry.mount import Mount
from edge.geometry.remap import get_roll_matrix
from edge.inputs.recording_layout import CALIBRATION_FILE, TRUTH_FILE
from edge.renderer.dataset import get_process_renderer
from edge.renderer.recording import CaptureSettings, create_square_lens, record_clip
from edge.renderer.scripted import create_calibration_clip, create_plain_scene

LENSES = {
    "xR-EgoPose": replace(XR_EGOPOSE.resize((800, 500)), fov=180),
    "220° equidistant": Lens.create_ideal((720, 720), 220, 350, (366, 352), k1=0.01),
    "195° double sphere": Lens(
        (640, 640), (318, 323), (178.0, 0, 0, 178.5), "double-sphere", (-0.18, 0.59), 195
    ),
}


def run_calibration(*arguments: object) -> str | None:
    """Return the error, if the command refuses."""
    command = [sys.executable, "-m", "edge.calibrate", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.stderr.rpartition("error: ")[2].strip() if process.returncode else None


def render_boards(directory: Path, lens: Lens, count: int, rng: np.random.Generator) -> None:
    """Write noisy images of a 9×6 board at random positions all over the field."""
    fine, board = lens.resize((2 * lens.size[0], 2 * lens.size[1])), Board(9, 6)
    rays, is_inside = (
        fine.unproject(fine.get_pixel_grid()),
        fine.is_in_circle(fine.get_pixel_grid()),
    )
    directory.mkdir()
    for index in range(count):
        angle, azimuth = 0.82 * lens.max_angle * rng.random() ** 0.4, 2.4 * index
        towards = Rotation.from_rotvec(angle * np.array([np.cos(azimuth), np.sin(azimuth), 0]))
        axes = (towards * Rotation.from_rotvec(rng.normal(0, [0.3, 0.3, 1]))).as_matrix()
        camera, local = -towards.apply([0, 0, rng.uniform(7, 13)]) @ axes, rays @ axes
        distances = -camera[2] / local[..., 2:]
        squares = (camera + local * distances)[..., :2] + np.add(board, 1) / 2
        margin = np.minimum(squares, np.add(board, 1) - squares).min(axis=2) * np.sign(
            distances[..., 0]
        )
        is_black = (margin > 0) & (np.floor(squares).sum(axis=2) % 2 == 0)
        image = np.where(
            distances[..., 0] > 0, np.select([is_black, margin > -1], [35, 215], 110), 110
        )
        small = cv2.resize(
            (image * is_inside).astype(np.float32), lens.size, interpolation=cv2.INTER_AREA
        )
        noisy = cv2.GaussianBlur(small, (0, 0), 0.7) + rng.normal(0, 2, small.shape)
        cv2.imwrite(str(directory / f"{index}.png"), noisy.clip(0, 255).astype(np.uint8))


def get_lens_error(actual: Lens, expected: Lens, max_angle: float) -> float:
    """Return the largest pixel error up to `max_angle`, less any rotation of the camera."""
    pixels = expected.get_pixel_grid()[::8, ::8].reshape(-1, 2)
    rays = expected.unproject(pixels)
    pixels, rays = (a[rays[:, 2] > np.cos(max_angle)] for a in (pixels, rays))
    rotation = Rotation.align_vectors(actual.unproject(pixels), rays)[0]
    return float(np.linalg.norm(actual.project(rotation.apply(rays)) - pixels, axis=1).max())


def measure_lens(name: str, lens: Lens, temporary: Path, seed: int) -> Row:
    directory, path = temporary / name, temporary / f"{name}.json"
    render_boards(directory, lens, 40, np.random.default_rng(seed))
    if error := run_calibration("lens", "--input", directory, "--out", path):
        return {"Lens": name, "Refused": error}
    solved = read_calibration(path).lens
    assert solved
    angle = 0.93 * lens.max_angle
    return {
        "Lens": name,
        "Up to degrees": round(np.degrees(angle)),
        "Largest error, px": get_lens_error(solved, lens, angle),
    }


def sample_mount(rng: np.random.Generator) -> Mount:
    """Up to 30 degrees and 8 cm from the default in any direction, but not into the face."""
    directions = rng.normal(size=(2, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    shift, angles = directions * [[0.08], [30]] * rng.uniform(0.3, 1, (2, 1))
    forward = Mount.forward + (shift[0] if shift[0] > -0.03 else -shift[0])
    return Mount(forward, Mount.up + shift[1], shift[2], *angles)


def render_wearer(directory: Path, seed: int, side: int = 400) -> None:
    """Write a recording whose calibration states only the lens, and the true one beside it."""
    rng = np.random.default_rng(seed)
    scene, latency = create_plain_scene(rng, mount=sample_mount(rng)), rng.uniform(0, 0.1)
    settings = CaptureSettings(create_square_lens(side), latency=latency, eye_deviation=0.01)
    clip = create_calibration_clip(rng)
    record_clip(
        directory, get_process_renderer().randomize_textures(rng), scene, clip, settings, rng
    )
    truth = read_calibration(directory / CALIBRATION_FILE)
    write_calibration(directory / "true.json", replace(truth, latency=latency))
    write_calibration(directory / CALIBRATION_FILE, Calibration(settings.lens, floor=0))


def compare_mounts(actual: Calibration, expected: Calibration) -> Row:
    assert actual.mount and expected.mount
    first, second = (
        Rotation.from_matrix(c.mount.rotation @ get_roll_matrix(c.rotation or 0))  # type: ignore[union-attr]
        for c in (actual, expected)
    )
    return {
        "Degrees": np.degrees((first.inv() * second).magnitude()),
        "Centimetres": 100 * np.linalg.norm(actual.mount.position - expected.mount.position),
        "Milliseconds": 1000 * abs((actual.latency or 0) - (expected.latency or 0)),
    }


def measure_world_error(directory: Path, calibration: Path | None) -> tuple[float, bool]:
    """Return millimetres, and whether the tracker suspected the mount."""
    with Tracker(calibration=calibration) as tracker:
        worlds = {r.frame_index: r.world for r in tracker.stream_results(directory) if r.world}
    truth = np.load(directory / TRUTH_FILE)["points"][[*worlds]]
    errors = np.linalg.norm([world.points for world in worlds.values()] - truth, axis=-1)
    return 1000 * errors[:, :-1].mean(), any(world.is_mount_suspect for world in worlds.values())


def measure_mount(seed: int, clips: Path, temporary: Path) -> Row:
    directory, path = clips / f"wearer-{seed}", temporary / f"wearer-{seed}.json"
    if not (directory / "true.json").exists():
        render_wearer(directory, seed)
    truth = read_calibration(directory / "true.json")
    offset = compare_mounts(Calibration(mount=Mount()), truth)
    row: Row = {
        "Wearer": seed,
        "From default": "{:.0f}°, {:.0f} cm, {:.0f} ms".format(*offset.values()),
    }
    if error := run_calibration("mount", "--input", directory, "--out", path):
        return row | {"Refused": error}
    row |= compare_mounts(read_calibration(path), truth)
    for name, calibration in (
        ("Solved", path),
        ("True", directory / "true.json"),
        ("Default", None),
    ):
        millimetres, is_suspect = measure_world_error(directory, calibration)
        row[f"{name}, mm"] = f"{millimetres:.0f}" + " (warned)" * is_suspect
    return row


def main(
    wearers: Count = 10,
    first: Seed = 310,
    keep: OptionalDirectory = None,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Measure edge.calibrate on rendered chessboards and wearers, whose true values are known.

    Args:
        wearers: How many random wearers, rooms and mounts to render.
        first: The first seed. Tune on others than the default ones.
        keep: A directory to keep the clips in, so that a later run need not render them.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    with tempfile.TemporaryDirectory() as name:
        temporary, mounts = Path(name), []
        lenses = [measure_lens(*item, temporary, first) for item in LENSES.items()]
        for seed in range(first, first + wearers):
            print_status(f"Rendering and calibrating wearer {seed}")
            mounts.append(measure_mount(seed, keep or temporary, temporary))
    report_tables(
        {"Lens": lenses, "Mount: its error, and the world-space error with it": mounts}, json
    )


if __name__ == "__main__":
    run_command(main, extra="dev")
