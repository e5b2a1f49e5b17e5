"""Renders a data set of sequences: one recording directory for each, on every core."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edge.common.files import atomic_write
from edge.common.parallel import parallel_map
from edge.data.layout import SPLITS
from edge.geometry.mount import Mount
from edge.renderer import scene_objects
from edge.renderer.body import Body, load_anny
from edge.renderer.clothing import ClothingGenerator
from edge.renderer.dataset import get_renderer
from edge.renderer.generated_motion import FRAME_RATE, generate_clip, look_around, move_arms
from edge.renderer.motion import Clip, get_subject, read_clip
from edge.renderer.recording import CaptureSettings, create_square_lens, record_clip
from edge.renderer.renderer import SceneConfig, sample_lens, sample_mount

_MAX_SECONDS = 30  # a longer clip is divided, and each part has another wearer
_GENERATED_SECONDS = 20
_GENERATED_FRACTION = 0.4  # of the duration of training and validation sequences
_TRAINING_FRAME_STEP = 3  # neighbouring frames add little, so training interpolates them
_SEQUENCES_PER_BANK = 100
_EYE_DEVIATION, _GRIP_DEVIATION = 0.01, 0.012


@dataclass(frozen=True)
class SequenceJob:
    out: Path
    split: str
    seed: int
    side: int
    number: int = 0
    clip: Path | None = None  # None for generated motion
    start: float = 0.0
    seconds: float = _GENERATED_SECONDS

    @property
    def directory(self) -> Path:
        return self.out / SPLITS[self.split] / f"{self.split}_{self.seed}_{self.number:05d}"


def plan_jobs(job: SequenceJob, durations: dict[Path, float], minutes: float) -> list[SequenceJob]:
    """Take clips from each subject in turn. Test clips are used once, and others repeat."""
    rng = np.random.default_rng([list(SPLITS).index(job.split), job.seed])
    by_subject: dict[str, list[SequenceJob]] = {}
    for path, duration in durations.items():
        count = int(duration // _MAX_SECONDS) + 1
        by_subject.setdefault(get_subject(path.stem), []).extend(
            replace(job, clip=path, start=part * duration / count, seconds=duration / count)
            for part in range(count)
        )
    shuffled = [[jobs[i] for i in rng.permutation(len(jobs))] for jobs in by_subject.values()]
    ordered = [part for parts in itertools.zip_longest(*shuffled) for part in parts if part]
    is_test = job.split == "test"
    captured = iter(ordered) if is_test else itertools.cycle(ordered or [job])
    jobs: list[SequenceJob] = []
    seconds = generated_seconds = 0.0
    while seconds < 60 * minutes:
        needs_generated = not is_test and generated_seconds < _GENERATED_FRACTION * seconds
        if not (following := job if needs_generated else next(captured, None)):
            break
        jobs.append(replace(following, number=len(jobs)))
        seconds += following.seconds
        generated_seconds += following.seconds * needs_generated
    return jobs


def run_jobs(jobs: list[SequenceJob], workers: int) -> Iterator[None]:
    """Yield as each sequence is finished."""
    load_anny()  # its first load writes a cache, which workers must not race for
    yield from parallel_map(_render_sequence, jobs, worker_count=workers)


def _load_motion(job: SequenceJob, rng: Generator) -> Clip:
    if not job.clip:
        return generate_clip(rng, job.seconds)
    clip = read_clip(job.clip).resample(FRAME_RATE).trim(job.start, job.seconds)
    if job.split == "train" and rng.random() < 0.3:
        clip = look_around(rng, clip)
    if job.split == "train" and rng.random() < 0.12:
        clip = move_arms(rng, clip)
    return clip


def _render_sequence(job: SequenceJob) -> None:
    if job.directory.exists():
        return
    rng = np.random.default_rng([list(SPLITS).index(job.split), job.seed, job.number, 2])
    clip, body, is_training = _load_motion(job, rng), Body.sample(rng), job.split == "train"
    mount = sample_mount(rng) if is_training and rng.random() < 0.7 else Mount()
    radius = np.linalg.norm((clip.travel - clip.travel.mean(axis=0))[:, ::2], axis=1).max()
    config = SceneConfig.sample(rng, body, ClothingGenerator(body), mount, radius + 0.6)
    if clip.name == "sitting":
        (skeleton, *_), travel = config.pose_clip(clip.trim(0, 0.1))
        seat = scene_objects.sample_seat(rng, skeleton, -travel[0, 1])
        config.room.extend(part.transform(np.eye(3), travel[0]) for part in seat)
    settings = CaptureSettings(
        sample_lens(rng, job.side) if is_training else create_square_lens(job.side),
        frame_step=_TRAINING_FRAME_STEP if is_training else 1,
        eye_deviation=_EYE_DEVIATION,
        grip_deviation=_GRIP_DEVIATION,
    )
    renderer = get_renderer(job.split, job.seed, job.number // _SEQUENCES_PER_BANK)
    with atomic_write(job.directory) as directory:
        record_clip(directory, renderer, config, clip, settings, rng)
