"""Renders a data set in xR-EgoPose's layout, one character to a job, on every core."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import atomic_write
from edge.common.parallel import parallel_map
from edge.data.layout import LENS_FILE, SPLITS
from edge.geometry.lens import LENS_SCHEMA, XR_EGOPOSE, Lens
from edge.geometry.mount import Mount
from edge.geometry.skeleton import POINT_INDEX, POINTS
from edge.renderer.body import Body, load_anny
from edge.renderer.clothing import ClothingGenerator
from edge.renderer.motion import read_clip
from edge.renderer.postures import PostureSampler
from edge.renderer.renderer import RenderedFrame, Renderer, SceneConfig, sample_lens, sample_mount

FRAMES_PER_CHARACTER = 50
EMPTY_FRACTION = 0.04
_MAX_ATTEMPTS = 500
_CHARACTERS_PER_BANK = 200  # then new textures, or a long run would overfit to them


@dataclass(frozen=True)
class RenderJob:
    out: Path
    split: str
    clips: tuple[Path, ...]
    seed: int
    side: int  # pixels across the image circle
    number: int = 0
    frames: int = FRAMES_PER_CHARACTER

    @property
    def directory(self) -> Path:
        return self.out / SPLITS[self.split] / f"{self.split}_{self.seed}_{self.number:05d}"


def plan_jobs(job: RenderJob, frames: int) -> list[RenderJob]:
    """Return a job for each character that `frames` frames need and that is not complete."""
    starts = enumerate(range(0, frames, FRAMES_PER_CHARACTER))
    jobs = [replace(job, number=n, frames=min(job.frames, frames - start)) for n, start in starts]
    return [job for job in jobs if not any(job.directory.glob(f"*/*/json/*_{job.frames:06d}.json"))]


def run_jobs(jobs: list[RenderJob], workers: int) -> Iterator[None]:
    """Yield as each character is finished."""
    load_anny()  # its first load writes a cache, which workers must not race for
    yield from parallel_map(_render_character, jobs, worker_count=workers)


get_process_renderer = cache(Renderer)  # each holds an OpenGL context until the process ends


@lru_cache(maxsize=1)
def get_renderer(split: str, seed: int, bank: int) -> Renderer:
    return get_process_renderer().randomize_textures(
        np.random.default_rng([list(SPLITS).index(split), seed, bank])
    )


@lru_cache(maxsize=1)
def _get_posture_sampler(clips: tuple[Path, ...]) -> PostureSampler:
    return PostureSampler([read_clip(path) for path in clips])


@contextmanager
def _add_files(destination: Path) -> Iterator[Path]:
    """Yield a new directory. On success, its files are added to `destination`, replacing none."""
    if not destination.exists():
        with atomic_write(destination) as directory:
            yield directory
        return
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=destination.parent) as temporary:
        yield (directory := Path(temporary, destination.name))
        # Labels move last, because they mark a frame as complete.
        for path in sorted(
            directory.rglob("*.*"),
            key=lambda path: (path.name != LENS_FILE, path.parent.name == "json"),
        ):
            existing = destination / path.relative_to(directory)
            if not existing.exists():
                existing.parent.mkdir(parents=True, exist_ok=True)
                path.rename(existing)
            elif path.name == LENS_FILE and path.read_bytes() != existing.read_bytes():
                raise UserError(
                    f"{destination} was rendered with another `size`. Use another `seed`."
                )


def _render_character(job: RenderJob) -> None:
    renderer = get_renderer(job.split, job.seed, job.number // _CHARACTERS_PER_BANK)
    postures = _get_posture_sampler(job.clips)
    rng = np.random.default_rng([list(SPLITS).index(job.split), job.seed, job.number, 1])
    body = Body.sample(rng)
    clothing = ClothingGenerator(body)
    # The test set is unedited motion under xR-EgoPose's camera. Validation mixes it with the rest.
    nominal = job.split == "test" or (job.split == "val" and job.number % 2 == 0)
    lens = _get_xr_egopose_lens(job.side) if nominal else sample_lens(rng, job.side)
    with _add_files(job.directory) as character:
        directory = character / "env_001" / "cam_down"
        for kind in ("rgba", "depth", "objectId", "json"):
            (directory / kind).mkdir(parents=True)
        (directory / LENS_FILE).write_text(json.dumps(LENS_SCHEMA.to_record(lens)))
        for number in range(1, job.frames + 1):
            config = SceneConfig.sample(
                rng, body, clothing, Mount() if nominal else sample_mount(rng)
            )
            for _ in range(_MAX_ATTEMPTS):
                posture = (
                    postures.sample_captured(rng) if nominal else postures.sample_augmented(rng)
                )
                if config.is_plausible(skeleton := body.apply_posture(posture, config.grip)):
                    break
            else:
                raise UserError("The motion keeps the camera inside the body. Check the clips.")
            frame = renderer.render_frame(
                config, skeleton, lens, rng, empty=rng.random() < EMPTY_FRACTION
            )
            _write_frame(directory, character.name, number, frame, lens)


def _get_xr_egopose_lens(side: int) -> Lens:
    height = 10 * round(side * 800 / 918 / 10)  # its circle is 918 px across in 1280×800
    return replace(XR_EGOPOSE, fov=180).resize((height * 8 // 5, height))


def _write_frame(directory: Path, name: str, number: int, frame: RenderedFrame, lens: Lens) -> None:
    for kind, image in (("rgba", frame.image), ("depth", frame.depth), ("objectId", frame.mask)):
        path = directory / kind / f"{name}.{kind}.{number:06d}.png"
        path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    labels: dict[str, object] = {"empty": True}
    if frame.points is not None:
        labels = {
            "action": _classify_action(frame.points @ frame.camera_axes.T),
            "joints": [{"name": f"mixamorig:{joint}"} for joint in POINTS],
            "pts3d_fisheye": (frame.points.T * 100).round(2).tolist(),
            "pts2d_fisheye": lens.project(frame.points).T.round(2).tolist(),
        }
    (directory / "json" / f"{name}_{number:06d}.json").write_text(json.dumps(labels))


def _classify_action(world: Array) -> str:
    """Return the nearest of xR-EgoPose's classes, by a rule on the posture."""

    def get_height(part: str) -> Array:
        return world[[POINT_INDEX["Left" + part], POINT_INDEX["Right" + part]], 1]

    if (get_height("UpLeg") - get_height("Leg")).min() < 0.25:
        return "lower_stretching"
    if (get_height("Hand") - get_height("Arm")).max() > -0.05:
        return "upper_stretching"
    stride = np.linalg.norm(world[POINT_INDEX["LeftFoot"]] - world[POINT_INDEX["RightFoot"]])
    return "walking" if stride > 0.35 else "Arm_Gesture"
