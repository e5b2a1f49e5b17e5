"""Selects disjoint frames for calibration, range selection and parity."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.progress import report_progress
from edge.compiler.duplicates import DuplicateFilter
from edge.compiler.unlabelled_data import ViewReader, list_frames
from edge.data.layout import SPLITS
from edge.data.reader import BUNDLED_FRAMES, FrameFiles, Labels, SkippedFrames, choose_data
from edge.geometry.lens import Lens
from edge.geometry.skeleton import POINTS

logger = logging.getLogger(__name__)

T = TypeVar("T")

CALIBRATION_FRAMES = 48  # and as many again for range selection
PARITY_FRAMES = 2200  # enough to leave 2,000 with a body
_MIN_SPLIT_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Samples:
    views: Array
    points: Array  # NaN where a frame has no labels or no body
    actions: Array
    sources: list[str]  # the characters or clips that the frames are from

    @property
    def is_labelled(self) -> Array:
        return np.asarray(np.isfinite(self.points[:, 0, 0]))


@dataclass(frozen=True, eq=False)
class Splits:
    calibration: Samples  # for measuring activation ranges
    range_selection: Samples  # for choosing how far to clip each range
    parity: Samples
    disjoint_by: str
    description: str
    duplicate_count: int
    is_bundled: bool


def load_splits(
    data: Path | None, eval_data: Path | None, view: Lens, parity_frame_count: int
) -> Splits:
    root, description = choose_data(data)
    reader, duplicates = ViewReader(view), DuplicateFilter()
    with ExitStack() as stack:
        parts, unit = _split_frames(stack.enter_context(list_frames(root)), hold_out=not eval_data)
        if eval_data:
            first, second = root.resolve(), eval_data.resolve()
            if first.is_relative_to(second) or second.is_relative_to(first):
                raise UserError("`eval_data` overlaps `data`. Measure parity on other frames.")
            description += f", with parity on {eval_data}"
            parts[2] = stack.enter_context(list_frames(eval_data))
        counts = CALIBRATION_FRAMES, CALIBRATION_FRAMES, parity_frame_count
        calibration, range_selection, parity = (
            _load_samples(frames, count, reader, duplicates)
            for frames, count in zip(parts, counts, strict=True)
        )
    is_bundled = root.resolve() == BUNDLED_FRAMES.resolve()
    return Splits(
        calibration,
        range_selection,
        parity,
        unit,
        description,
        duplicates.duplicate_count,
        is_bundled,
    )


def load_parity_samples(data: Path | None, view: Lens, count: int) -> Samples:
    """Load only the frames that a build on `data` holds out."""
    with list_frames(choose_data(data)[0]) as frames:
        parts, _ = _split_frames(frames, hold_out=True)
        return _load_samples(parts[2], count, ViewReader(view), DuplicateFilter())


def _split_frames(frames: list[FrameFiles], hold_out: bool) -> tuple[list[list[FrameFiles]], str]:
    """A TestSet is for evaluation, so it is calibrated on only if there is nothing else."""
    test_frames: list[FrameFiles] = []
    other_frames: list[FrameFiles] = []
    for frame in frames:
        (test_frames if SPLITS["test"] in frame.clip.parts[-4:] else other_frames).append(frame)
    if hold_out and not (test_frames and other_frames):
        return _partition_frames(frames, (0, 1, 2, 2))
    parts, unit = _partition_frames(other_frames or test_frames, (0, 1))
    return [*parts, test_frames], unit


def _partition_frames(
    frames: list[FrameFiles], assignment: Sequence[int]
) -> tuple[list[list[FrameFiles]], str]:
    """Assign characters to parts by cycling through `assignment`; else clips, or time ranges."""
    part_count = max(assignment) + 1
    for unit, key in (("characters", lambda f: f.character), ("clips", lambda f: f.clip)):
        if len(groups := _group_by(frames, key)) >= part_count:
            parts: list[list[FrameFiles]] = [[] for _ in range(part_count)]
            for index, group in enumerate(groups):
                parts[assignment[index % len(assignment)]] += group
            return parts, unit
    if len(frames) < 4 * part_count:
        raise UserError(
            f"There are only {len(frames)} frames. A build needs {4 * part_count}, better 200."
        )
    length = len(frames) // part_count
    gap = length // 10  # neighbouring frames are nearly identical
    return [frames[i * length : (i + 1) * length - gap] for i in range(part_count)], "time ranges"


def _group_by(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _interleave_groups(groups: list[list[T]]) -> Iterator[T]:
    return (item for item in chain.from_iterable(zip_longest(*groups)) if item is not None)


def _read_action(frame: FrameFiles) -> str:
    with suppress(UserError):
        return (frame.read_labels() or Labels(None)).action
    return ""


def _stratify_frames(frames: list[FrameFiles], count: int) -> Iterator[FrameFiles]:
    """Order frames to cover characters evenly, and for a small `count` actions too."""
    shuffled = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
    order = _interleave_groups(_group_by(shuffled, lambda frame: frame.character))
    if count <= CALIBRATION_FRAMES:
        yield from _interleave_groups(_group_by(islice(order, 4 * count), _read_action))
    yield from order


def _load_samples(
    frames: list[FrameFiles], count: int, reader: ViewReader, duplicates: DuplicateFilter
) -> Samples:
    count = min(count, len(frames))
    views = np.empty((count, *reader.view.size[::-1], 3), np.uint8)
    points = np.full((count, len(POINTS), 3), np.nan, np.float32)
    actions: list[str] = []
    sources, skipped = set(), SkippedFrames()
    for frame in report_progress(_stratify_frames(frames, count), "Reading frames", count):
        try:
            labels, view = frame.read_labels() or Labels(None), reader.read_view(frame)
        except UserError as error:
            skipped.add(frame, error)
            continue
        if not duplicates.add_if_distinct(view):
            continue
        views[len(actions)] = view
        if labels.points is not None:
            points[len(actions)] = labels.points
        actions.append(labels.action)
        sources.add(Path(frame.character).name)
        if len(actions) == count:
            break
    for line in skipped.format_lines():
        logger.warning(line)
    if len(actions) < min(count, _MIN_SPLIT_FRAMES) and duplicates.duplicate_count:
        raise UserError(
            f"{duplicates.duplicate_count} frames repeat others, which leaves only "
            f"{duplicates.distinct_count} distinct. Calibration and parity need separate frames: "
            "set `data` to footage in which the wearer moves."
        )
    if not actions:
        raise UserError("None of the frames could be used.")
    return Samples(
        views[: len(actions)], points[: len(actions)], np.array(actions), sorted(sources)
    )
