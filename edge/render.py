"""python -m edge.render"""

import os
from pathlib import Path
from typing import Annotated, Any

from edge.cli.command import run_command
from edge.cli.options import Count, OptionalCount, OptionalDirectory, Seed, with_metavar
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.progress import report_progress
from edge.data.layout import SPLITS_FILE

_CORE_COUNT = os.cpu_count() or 1
_DEFAULT_FRAMES = {"test": 2_200, "val": 1_000, "train": 20_000}
_DEFAULT_MINUTES = {"test": 12, "val": 6, "train": 60}


def main(
    motion: OptionalDirectory = None,
    out: OptionalDirectory = None,
    sequences: bool = False,
    train: OptionalCount = None,
    val: OptionalCount = None,
    test: OptionalCount = None,
    size: Annotated[int, with_metavar("PIXELS")] = 288,
    seed: Seed = 0,
    workers: Count = _CORE_COUNT,
) -> None:
    """Render headset wearers for training. Run it again to resume or to add more.

    Args:
        motion: A directory of BVH files. Without it, only generated training motion is used.
        out: The data set's directory. By default data/rendered, or data/sequences.
        sequences: Render videos with headset poses for the fusion model, instead of single frames
            in xR-EgoPose's layout. The three counts are then minutes.
        train: Frames for training. By default 20,000, or 60 minutes.
        val: Frames for validation, from subjects that training never sees. By default 1,000, or 6
            minutes.
        test: Frames for testing: other subjects again, unedited, on the default mount. By default
            2,200, or 12 minutes.
        size: The diameter of the image circle.
        seed: The same seed gives the same frames.
        workers: Processes to render with.
    """
    from edge.renderer import dataset
    from edge.renderer import sequences as sequence_set
    from edge.renderer.motion import find_clips, read_clip, split_by_subject

    out = out or Path("data/sequences" if sequences else "data/rendered")
    given = {"test": test, "val": val, "train": train}
    counts = _DEFAULT_MINUTES if sequences else _DEFAULT_FRAMES
    counts = counts | {split: count for split, count in given.items() if count is not None}
    if not 64 <= size <= 2048 or (sequences and size % 2):
        raise UserError(f"--size is {size}; expected 64 to 2048, and an even size for video.")
    if min(*counts.values(), seed) < 0 or workers < 1:
        raise UserError("Counts and --seed must not be negative, and --workers must be above 0.")
    clips: dict[str, list[Path]] = {"train": []}
    if motion:
        paths = find_clips(motion)
        durations = {p: read_clip(p).times[-1] for p in report_progress(paths, "Checking clips")}
        clips = split_by_subject(paths, out / SPLITS_FILE, motion / SPLITS_FILE)
    jobs: list[Any] = []
    for split, count in counts.items():
        if split != "train" and not clips.get(split):
            if count:
                print_status(
                    f"{split}: skipped, since it needs --motion with five subjects or more"
                )
        elif sequences:
            usable = {path: durations[path] for path in clips[split] if durations[path] > 0.5}
            job = sequence_set.SequenceJob(out, split, seed, size)
            jobs += (planned := sequence_set.plan_jobs(job, usable, count))
            minutes = sum(job.seconds for job in planned) / 60
            print_status(f"{split}: {minutes:.1f} minutes from {len(usable)} clips")
        else:
            frame_job = dataset.RenderJob(out, split, tuple(clips[split]), seed, size)
            jobs += dataset.plan_jobs(frame_job, count)
            print_status(f"{split}: {count} frames from {len(clips[split])} clips")
    run_jobs = sequence_set.run_jobs if sequences else dataset.run_jobs
    for _ in report_progress(run_jobs(jobs, workers), "Rendering", len(jobs)):
        pass
    amount = f"{len(jobs)} sequences" if sequences else f"{sum(job.frames for job in jobs)} frames"
    print_status(f"Wrote {amount} to {out}")


if __name__ == "__main__":
    run_command(main, extra="render")
