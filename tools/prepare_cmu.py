"""Cleans the CMU motion capture database (github.com/una-dinosauria/cmu-mocap) for edge.render."""

import json
import tempfile
from pathlib import Path

import numpy as np

from edge.cli.command import run_command
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import atomic_write
from edge.common.progress import report_progress
from edge.data.layout import SPLITS_FILE
from edge.renderer.motion import find_clips, read_clip

FRAME_RATE = 30
TEST_SUBJECTS = {7, 13, 26, 49, 93, 135}
VALIDATION_SUBJECTS = {6, 18, 19, 86}  # 18 was captured together with 19
DUPLICATE_SUBJECTS = {64, 73, 84, 102, 103, 105, 117, 121, 122, 123, 139, 141}
OFF_FLOOR_SUBJECTS = {1, 3, 36, 125, 126}
SUBJECTS_AT_60_FPS = {75, 87, 88, 89}  # every header states 120
MAX_HIP_SPEED = 12  # leg lengths a second; a faster clip has frames with no capture


def convert_clip(path: Path, subject: int) -> str | None:
    """Return the clip at FRAME_RATE without its leading T-pose, or None if it is under a second."""
    hierarchy, motion = path.read_text().split("MOTION")
    step = (60 if subject in SUBJECTS_AT_60_FPS else 120) // FRAME_RATE
    rows = motion.strip().splitlines()[3::step]
    header = f"{hierarchy}MOTION\nFrames: {len(rows)}\nFrame Time: {1 / FRAME_RATE:.7f}"
    return "\n".join([header, *rows, ""]) if len(rows) >= FRAME_RATE else None


def is_usable(text: str) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".bvh") as file:
        file.write(text)
        file.flush()
        try:
            travel = read_clip(Path(file.name)).travel
        except UserError:
            return False
    return bool(np.linalg.norm(np.diff(travel, axis=0), axis=1).max() * FRAME_RATE < MAX_HIP_SPEED)


def main(database: Path, out: Path = Path("data/cmu")) -> None:
    """Write the usable clips, and the split of each subject.

    Args:
        database: A clone of the database.
        out: A new directory, to give to edge.render as --motion.
    """
    if out.exists():
        raise UserError(f"{out} exists. Name another directory.")
    splits = {}
    with atomic_write(out) as directory:
        directory.mkdir()
        for path in report_progress(find_clips(database), "Converting"):
            subject = int(name := path.stem.split("_")[0])
            if subject in DUPLICATE_SUBJECTS | OFF_FLOOR_SUBJECTS:
                continue
            if (text := convert_clip(path, subject)) and is_usable(text):
                (directory / path.name).write_text(text)
                other = "val" if subject in VALIDATION_SUBJECTS else "train"
                splits[name] = "test" if subject in TEST_SUBJECTS else other
        (directory / SPLITS_FILE).write_text(json.dumps(splits, indent=1) + "\n")
    print_status(f"Wrote {len(find_clips(out))} clips of {len(splits)} subjects to {out}")


if __name__ == "__main__":
    run_command(main, extra="render")
