"""Renders the frames and the demo clip that ship in the package."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edge import ResultPainter, Tracker
from edge.cli.command import run_command
from edge.common.arrays import Array
from edge.common.files import DEMO
from edge.data.reader import BUNDLED_FRAMES
from edge.geometry.lens import LENS_SCHEMA
from edge.inputs.recording_layout import HEADSET_FILE, RENDERED_VIDEO_FILE
from edge.renderer import dataset
from edge.renderer.motion import find_clips, read_clip, split_by_subject
from edge.renderer.recording import CaptureSettings, create_square_lens, record_clip
from edge.renderer.renderer import Renderer
from edge.renderer.scripted import create_plain_scene

SEED = 1000  # far from the seeds of training sets
CHARACTERS, FRAMES_EACH = 48, 5
_DEMO_LENS = create_square_lens(640)
_ANIMATION = Path(__file__).parents[1] / "docs" / "demo.gif"


def render_frames(motion: Path) -> None:
    """From validation subjects: never trained on, and no part of the test set."""
    with tempfile.TemporaryDirectory() as temporary:
        clips = tuple(split_by_subject(find_clips(motion))["val"])
        job = dataset.RenderJob(Path(temporary), "val", clips, SEED, 288, frames=FRAMES_EACH)
        list(dataset.run_jobs([replace(job, number=n) for n in range(CHARACTERS)], 1))
        shutil.rmtree(BUNDLED_FRAMES, ignore_errors=True)
        unused = shutil.ignore_patterns("depth", "objectId")
        shutil.copytree(job.directory.parent, BUNDLED_FRAMES, ignore=unused)
    for path in BUNDLED_FRAMES.rglob("*.png"):
        image = np.asarray(cv2.imread(str(path)))
        cv2.imwrite(str(path.with_suffix(".jpg")), image, [cv2.IMWRITE_JPEG_QUALITY, 88])
        path.unlink()


def render_recording(directory: Path, path: Path, start: float, seconds: float, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    clip = read_clip(path).resample(30).trim(start, seconds)
    scene = create_plain_scene(rng, clearance=max(1.3, np.ptp(clip.travel, axis=0).max() / 2 + 0.6))
    settings = CaptureSettings(_DEMO_LENS, quality=25)
    return record_clip(directory, Renderer().randomize_textures(rng), scene, clip, settings, rng)


def render_demo(path: Path, start: float, seed: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        truth = render_recording(Path(temporary), path, start, 10, seed)
        for file_name in (RENDERED_VIDEO_FILE, HEADSET_FILE):
            shutil.copy(Path(temporary, file_name), DEMO)
    (DEMO / "lens.json").write_text(json.dumps(LENS_SCHEMA.to_record(_DEMO_LENS)) + "\n")
    millimetres = np.rint(1000 * truth).astype(int).tolist()
    (DEMO / "truth.json").write_text(json.dumps(millimetres, separators=(",", ":")) + "\n")


def render_animation(motion: Path, seed: int) -> None:
    """Write the README's animation: the tracker's output for a walking validation subject."""
    painter = ResultPainter()
    with tempfile.TemporaryDirectory() as temporary, Tracker() as tracker:
        render_recording(Path(temporary), motion / "86_09.bvh", 0.5, 5, seed)
        canvases = [painter.draw(result) for result in tracker.stream_results(temporary)]
    images = [Image.fromarray(canvas[..., ::-1]).resize((640, 300)) for canvas in canvases[::2]]
    palette = images[len(images) // 2].quantize(96, Image.Quantize.FASTOCTREE)
    first, *others = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    first.save(_ANIMATION, save_all=True, append_images=others, duration=70, loop=0)


def main(motion: Path, clip: str = "86_01", start: float = 27, seed: int = SEED + 7) -> None:
    """Render the bundled frames, the demo clip and the README's animation.

    Args:
        motion: The directory of CMU BVH files.
        clip: The demo's motion, from a subject that training never sees.
        start: The demo's start in that clip, in seconds.
        seed: Selects the demo's wearer and room.
    """
    render_frames(motion)
    render_demo(motion / f"{clip}.bvh", start, seed)
    render_animation(motion, seed)


if __name__ == "__main__":
    run_command(main, extra="render")
