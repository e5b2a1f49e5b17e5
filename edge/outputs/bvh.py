"""BVH motion capture: centimetres, y up, ZXY rotations, at a fixed frame time."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pyglm import glm

from edge.geometry.rotations import Rotation, Vector, to_euler_zxy
from edge.outputs.record_writer import RecordWriter
from edge.outputs.sink import Sink
from edge.tracking.bones import BONE_NAMES, PARENT_INDICES
from edge.tracking.result import Result

_MAX_INTERPOLATION_SECONDS = 0.3  # a longer gap repeats the previous pose
_OFFSET_UPDATE_INTERVAL = 64  # frames
_TIPS = {"Head": (0, 18, 0), "LeftHand": (15, 0, 0), "RightHand": (-15, 0, 0)}
_TOE_TIP = (0, 0, 6)


def _get_children(bone: int) -> list[int]:
    return [child for child in range(1, len(BONE_NAMES)) if PARENT_INDICES[child] == bone]


def _list_depth_first(bone: int = 0) -> list[int]:
    return [
        bone,
        *(descendant for child in _get_children(bone) for descendant in _list_depth_first(child)),
    ]


_BONE_ORDER = _list_depth_first()
_ROW_FORMAT = b" ".join([b"%.2f"] * (3 + 3 * len(BONE_NAMES))) + b"\n"


def _format_hierarchy(offsets: list[Vector], bone: int = 0) -> Iterator[str]:
    yield f"{'JOINT' if bone else 'ROOT'} {BONE_NAMES[bone]}"
    yield "{"
    yield "  OFFSET {:9.3f} {:9.3f} {:9.3f}".format(*glm.clamp(offsets[bone] * 100, -999, 999))
    channels = "3" if bone else "6 Xposition Yposition Zposition"
    yield f"  CHANNELS {channels} Zrotation Xrotation Yrotation"
    for child in _get_children(bone):
        yield from (f"  {line}" for line in _format_hierarchy(offsets, child))
    if not _get_children(bone):
        tip = "    OFFSET {} {} {}".format(*_TIPS.get(BONE_NAMES[bone], _TOE_TIP))
        yield from ("  End Site", "  {", tip, "  }")
    yield "}"


def _get_nearest_angles(rotation: Rotation, previous: Vector) -> Vector:
    """Of all Euler angles for `rotation`, return the nearest, so that curves are continuous."""
    z, x, y = to_euler_zxy(rotation)
    steps = Vector(z, x, y) - previous, Vector(z + 180, 180 - x, y + 180) - previous
    return previous + min((step - 360 * glm.round(step / 360) for step in steps), key=glm.length2)


class BvhSink(Sink):
    """The header keeps its length, so bone lengths and the frame count are updated in place."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.name, self._frame_rate = str(path), frame_rate
        self._file = RecordWriter(path)
        self._offsets = [Vector()] * len(BONE_NAMES)
        self._angles = [Vector()] * len(BONE_NAMES)
        self._frame_count = 0
        self._start_time: float | None = None
        self._previous: tuple[float, Vector, list[Rotation]] | None = None
        self._file.write(header := self._format_header())
        self._count_offset = header.index(b"Frames: ")

    def _format_frame_count(self) -> str:
        return f"Frames: {self._frame_count:<10}"

    def _format_header(self) -> bytes:
        motion = [
            "MOTION",
            self._format_frame_count(),
            f"Frame Time: {1 / self._frame_rate:.7f}",
            "",
        ]
        return "\n".join(["HIERARCHY", *_format_hierarchy(self._offsets), *motion]).encode()

    def write(self, result: Result) -> None:
        """Frames before the first body get that body's pose, to stay in step with the video."""
        if self._start_time is None:
            self._start_time = result.time
        if not result.world:
            return
        bones, time = result.world.bones, result.time
        hips = 100 * (bones.positions[0] - Vector(0, result.world.floor, 0))
        rotations = bones.local_rotations
        previous_time, previous_hips, previous_rotations = self._previous or (
            -math.inf,
            hips,
            rotations,
        )
        self._offsets, self._previous = bones.offsets, (time, hips, rotations)

        tolerance, interval = 0.05 / self._frame_rate, time - previous_time
        while (
            row_time := self._start_time + self._frame_count / self._frame_rate
        ) <= time + tolerance:
            root, row_rotations = hips, rotations
            if row_time < time - tolerance:
                is_short = interval < _MAX_INTERPOLATION_SECONDS
                fraction = (row_time - previous_time) / interval if is_short else 0
                root = previous_hips + fraction * (hips - previous_hips)
                ends = zip(previous_rotations, rotations, strict=True)
                row_rotations = [glm.slerp(a, b, fraction) for a, b in ends]
            pairs = zip(_BONE_ORDER, self._angles, strict=True)
            self._angles = [_get_nearest_angles(row_rotations[bone], last) for bone, last in pairs]
            self._file.write(_ROW_FORMAT % (*root, *chain.from_iterable(self._angles)))
            self._frame_count += 1
            # The header is kept current, so that the file is valid even if the process is killed.
            if self._frame_count % _OFFSET_UPDATE_INTERVAL == 1:
                self._file.overwrite(self._format_header())
            self._file.overwrite(self._format_frame_count().encode(), self._count_offset)

    def close(self) -> None:
        self._file.overwrite(self._format_header())
        self._file.close()
