"""Checks the files that edge.run is to write, before any of them is opened."""

import os
from itertools import combinations
from pathlib import Path

from edge.common.errors import UserError
from edge.common.files import check_can_write
from edge.inputs.recording_layout import RECORDED_FILES

_OTHER_FORMATS = {".avi", ".bvh", ".csv", ".fbx", ".json", ".jsonl", ".mkv", ".mp4", ".npy", ".npz"}


def check_output_files(
    jsonl: Path | None,
    bvh: Path | None,
    video: Path | None,
    record: Path | None,
    inputs: list[Path],
    overwrite: bool,
) -> None:
    if video and video.suffix.lower() != ".mp4":
        raise UserError(f"--video {video} must end in .mp4.")
    if bvh and (str(bvh) == "-" or (bvh.exists() and not bvh.is_file())):
        raise UserError("--bvh needs a regular file, because its header is updated in place.")
    paths = [path for path in (jsonl, bvh, video) if path and str(path) != "-"]
    recorded = [record / name for name in RECORDED_FILES] if record else []
    if record and record.exists() and not record.is_dir():
        raise UserError(f"--record {record} is a file. Name a directory.")
    for first, second in combinations(paths + recorded, 2):
        if first.resolve() == second.resolve():
            raise UserError(f"Two outputs are both named {first}. Give each its own file.")
    for option, path, suffixes in (("jsonl", jsonl, {".jsonl", ".json"}), ("bvh", bvh, {".bvh"})):
        if path and path.suffix.lower() in _OTHER_FORMATS - suffixes:
            raise UserError(
                f"--{option} does not write {path.suffix} files. Name a .{option} file."
            )
    paths += recorded if record and record.exists() else []
    for path in paths:
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise UserError(f"{path} is an input, and would be overwritten. Name another file.")
        if not path.parent.is_dir():
            raise UserError(f"Cannot write {path}. Name a file in a directory that exists.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UserError(f"Cannot write {path}: permission is denied.")
    # /dev/stdout is a regular file when the shell redirects it to one.
    check_can_write([path for path in paths if not path.is_relative_to("/dev/stdout")], overwrite)
