"""Labelled frames as views in one memory-mapped file, so that training never waits for PNGs."""

import hashlib
import logging
import os
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import atomic_write, compute_key, get_cache_directory
from edge.common.parallel import parallel_map
from edge.common.progress import report_progress
from edge.data.layout import LENS_FILE
from edge.data.reader import FrameFiles, SkippedFrames, find_frames
from edge.geometry.lens import LENS_SCHEMA, Lens
from edge.geometry.remap import get_remap_table
from edge.geometry.skeleton import POINTS

logger = logging.getLogger(__name__)

_RECORD = np.dtype([
    ("row", "i8"), ("points", "f4", (len(POINTS), 3)), ("action", "U16"),
    ("posed", "?"), ("has_depth", "?"), ("has_regions", "?"),
])  # fmt: skip
_BATCH_SIZE = 50
_CACHE_VERSION = 2  # increase it whenever reading or remapping gives other pixels or labels


class CachedDataset:
    """`records` holds the labels, and each record's `row` indexes `planes`.

    A row of `planes` is (height, width, 5): blue, green, red, depth code, segmentation class.
    """

    def __init__(self, root: Path, view: Lens) -> None:
        frames = find_frames(root)
        self.view = view
        self._directory = (
            get_cache_directory()
            / "packed"
            / compute_key([str(root.resolve()), LENS_SCHEMA.to_record(view)])
        )
        fingerprint_path, fingerprint = (
            self._directory / "fingerprint",
            _compute_fingerprint(frames),
        )
        if not fingerprint_path.exists() or fingerprint_path.read_text() != fingerprint:
            with atomic_write(self._directory) as temporary:
                temporary.mkdir()
                _write_cache(frames, view, temporary)
                (temporary / fingerprint_path.name).write_text(fingerprint)
        for line in (self._directory / "skipped.txt").read_text().splitlines():
            logger.info(line)
        self.records: Array = np.load(self._directory / "records.npy")
        if not self.records["posed"].any():
            raise UserError(f"{root} has no labelled frames. Each needs its file in json/.")

    @cached_property
    def planes(self) -> Array:
        return np.load(self._directory / "planes.npy", mmap_mode="r")

    def __getstate__(self) -> dict[str, object]:
        """A worker process maps the file itself. Pickling the map would copy every frame."""
        return {name: value for name, value in vars(self).items() if name != "planes"}

    def __len__(self) -> int:
        return len(self.records)

    def get_views(self, records: Array) -> Array:
        return np.ascontiguousarray(self.planes[records["row"]][..., :3])


def _compute_fingerprint(frames: list[FrameFiles]) -> str:
    digest = hashlib.sha256(f"format {_CACHE_VERSION}".encode())
    for clip in dict.fromkeys(frame.clip for frame in frames):
        lens_path = clip / LENS_FILE
        digest.update(
            bytes(clip.resolve()) + (lens_path.read_bytes() if lens_path.exists() else b"")
        )
    for frame in frames:
        for name in filter(None, (frame.image, frame.json, frame.depth, frame.mask)):
            status = os.stat(f"{frame.clip}/{name}")
            digest.update(
                f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
            )
    return digest.hexdigest()


def _write_cache(frames: list[FrameFiles], view: Lens, directory: Path) -> None:
    shape = (len(frames), *view.size[::-1], 5)
    logger.info(
        f"Caching {len(frames)} frames ({np.prod(shape) / 1e9:.1f} GB) in {directory.parents[1]}"
    )
    planes = np.lib.format.open_memmap(directory / "planes.npy", "w+", np.uint8, shape)
    with (directory / "planes.npy").open("r+b") as file:
        # A full disk is an error here, but a crash when it happens under a memory map.
        os.posix_fallocate(file.fileno(), 0, planes.offset + planes.nbytes)

    starts = range(0, len(frames), _BATCH_SIZE)
    batches = [frames[start : start + _BATCH_SIZE] for start in starts]
    batch_results = parallel_map(partial(_write_rows, directory, view), starts, batches)
    results = chain.from_iterable(report_progress(batch_results, "Caching", len(batches)))
    records, skipped = [], SkippedFrames()
    for result, frame in zip(results, frames, strict=True):
        if isinstance(result, UserError):
            skipped.add(frame, result)
        else:
            records.append(result)
    np.save(directory / "records.npy", np.array(records, _RECORD))
    (directory / "skipped.txt").write_text("\n".join(skipped.format_lines()))


def _write_rows(
    directory: Path, view: Lens, start: int, frames: list[FrameFiles]
) -> list[tuple[object, ...] | UserError]:
    """Return each frame's record, or the error that prevented it."""
    planes = np.load(directory / "planes.npy", mmap_mode="r+")
    results: list[tuple[object, ...] | UserError] = []
    for row, frame in enumerate(frames, start):
        try:
            results.append((row, *_write_frame(frame, view, planes[row])))
        except UserError as error:
            results.append(error)
    return results


def _write_frame(frame: FrameFiles, view: Lens, planes: Array) -> tuple[object, ...]:
    labels = frame.read_labels()
    if labels is None:
        raise UserError("the JSON file is missing")
    image, lens = frame.read_image()
    table = get_remap_table(lens, view)
    planes[..., :3] = table.remap(image)
    maps = frame.read_maps(table)
    for channel, values in enumerate(maps, start=3):
        planes[..., channel] = 0 if values is None else values
    posed = labels.points is not None
    return labels.points if posed else 1, labels.action, posed, *(m is not None for m in maps)
