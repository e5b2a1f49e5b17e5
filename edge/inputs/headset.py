"""The headset's pose at the moment that a frame was captured."""

import json
import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeAlias

from pyglm import glm

from edge.common.errors import UserError
from edge.geometry import unity
from edge.geometry.rotations import Rotation, Vector, X, Y, Z, from_axis_angle
from edge.imaging.frame import Frame

STALE_SECONDS = 0.25
_MAX_EXTRAPOLATION_SECONDS = 0.05
# From the left and the right controller to its wrist, as in SteamVR's hand skeleton
WRIST_OFFSETS = Vector(0.034, 0.037, -0.165), Vector(-0.034, 0.037, -0.165)
_SIDE_KEYS = "left", "right"
Wrists: TypeAlias = tuple[Vector | None, Vector | None]  # left and right, where they are known


class HeadsetPose(NamedTuple):
    """The point between the eyes, in world space."""

    position: Vector
    rotation: Rotation  # of the head's frame: x to the left, y up, z forward
    time: float = 0.0
    wrists: Wrists = (None, None)

    @classmethod
    def from_unity(
        cls,
        position: Sequence[float],
        rotation: Sequence[float],
        time: float = 0.0,
        left_wrist: Sequence[float] | None = None,
        right_wrist: Sequence[float] | None = None,
    ) -> "HeadsetPose":
        """Convert metres, and an (x, y, z, w) quaternion or Euler degrees, in Unity's axes."""
        try:
            left, right = (
                w if w is None else _parse_position(w) for w in (left_wrist, right_wrist)
            )
            world_rotation = unity.convert_rotation(_parse_rotation(_parse_numbers(rotation)))
            if math.isfinite(time):
                return cls(_parse_position(position), world_rotation, time, (left, right))
        except (ValueError, TypeError):
            pass
        raise UserError("Expected a finite position, and a unit quaternion or three Euler angles.")


def locate_wrist(controller: HeadsetPose, side: int) -> Vector:
    return controller.position + controller.rotation * WRIST_OFFSETS[side]


def _parse_numbers(values: Sequence[float]) -> list[float]:
    numbers = [*map(float, values)]
    if isinstance(values, str) or not all(abs(number) < 1e6 for number in numbers):
        raise ValueError
    return numbers


def _parse_position(values: Sequence[float]) -> Vector:
    x, y, z = _parse_numbers(values)
    return unity.convert_position(Vector(x, y, z))


def _parse_rotation(values: list[float]) -> Rotation:
    match values:
        case [x, y, z]:
            return from_axis_angle(Y, y) * from_axis_angle(X, x) * from_axis_angle(Z, z)
        case [x, y, z, w] if abs(math.hypot(x, y, z, w) - 1) < 0.1:
            return glm.normalize(Rotation(w, x, y, z))
    raise ValueError


def interpolate_pose(poses: Sequence[HeadsetPose], time: float) -> HeadsetPose | None:
    """Return None if no pose is within STALE_SECONDS of `time`."""
    if not poses:
        return None
    index = min(max(bisect(poses, time, key=lambda pose: pose.time), 1), len(poses) - 1)
    a, b = poses[index - 1], poses[index]
    nearest = a if abs(time - a.time) < abs(time - b.time) else b
    if abs(time - nearest.time) > STALE_SECONDS:
        return None
    # Packets that arrive in a burst, or on either side of a gap, give no usable velocity.
    if time == nearest.time or not 0.002 < (interval := b.time - a.time) < 2 * STALE_SECONDS:
        return nearest
    limit = 1 + min(_MAX_EXTRAPOLATION_SECONDS / interval, 2)
    fraction = min(max((time - a.time) / interval, 0), limit)
    position = a.position + fraction * (b.position - a.position)
    left, right = (
        None if start is None or end is None else start + fraction * (end - start)
        for start, end in zip(a.wrists, b.wrists, strict=True)
    )
    return HeadsetPose(position, glm.slerp(a.rotation, b.rotation, fraction), time, (left, right))


class HeadsetPoseSource(ABC):
    description: str
    is_live = False
    has_floor = True  # whether y = 0 is on the floor
    advice = "Check that the headset file is on the video's clock."  # for when it gives no pose

    @abstractmethod
    def get_pose(self, frame: Frame, latency: float = 0.0) -> HeadsetPose | None:
        """Return the pose `latency` seconds before the frame's timestamp."""

    def close(self) -> None:  # noqa: B027
        """Release any socket or thread."""


def find_convention_error(poses: Sequence[HeadsetPose]) -> str | None:
    """Return the evidence, if any, for a wrong unit, origin or quaternion order."""
    heights = [pose.position.y for pose in poses]
    if (height := median(heights)) > 3:
        return f"the headset is at a height of {height:.0f}; expected a unit of metres"
    if max(heights) < 0.5:
        return f"the headset is at most {max(heights):.2f} m high; expected y = 0 on the floor"
    if median((pose.rotation * Y).y for pose in poses) < -0.3:
        return "the headset is upside down; expected quaternions in the order x, y, z, w"
    return None


def _find_clock_error(times: list[float]) -> str | None:
    if times[0] > 1e6:
        return f"the first time is {times[0]:.0f}; expected the video's clock, which starts at 0"
    intervals = [later - earlier for earlier, later in pairwise(times)]
    if intervals and (interval := median(intervals)) > 2 * STALE_SECONDS:
        return f"poses are {interval:g} apart; expected a clock in seconds, with several a second"
    return None


class FilePoseSource(HeadsetPoseSource):
    def __init__(self, path: Path, has_floor: bool = True) -> None:
        self.description, self.has_floor = f"headset poses in {path}", has_floor
        self.poses = read_pose_file(path)
        error = _find_clock_error([pose.time for pose in self.poses])
        if error := error or (find_convention_error(self.poses) if has_floor else None):
            raise UserError(f"{path}: {error}.")

    def get_pose(self, frame: Frame, latency: float = 0.0) -> HeadsetPose | None:
        return interpolate_pose(self.poses, frame.time - latency)


def read_pose_file(path: Path) -> list[HeadsetPose]:
    """Read JSON Lines of `time` (the video's), `position` and `rotation`, in Unity's axes."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
            poses = [_parse_line(line, f"{path}, line {number}") for number, line in numbered]
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not poses:
        raise UserError(f"{path} holds no headset poses.")
    return sorted(poses, key=lambda pose: pose.time)


def format_pose_line(pose: HeadsetPose) -> str:
    values = unity.flatten_pose(
        unity.convert_position(pose.position), unity.convert_rotation(pose.rotation)
    )
    record: dict[str, object] = {"time": pose.time, "position": values[:3], "rotation": values[3:]}
    for side, wrist in zip(_SIDE_KEYS, pose.wrists, strict=True):
        if wrist is not None:
            record[f"{side}_wrist"] = [*unity.convert_position(wrist)]
    return json.dumps(record) + "\n"


def _parse_line(line: str, location: str) -> HeadsetPose:
    def get_vector(record: dict[str, Any], key: str) -> Any:
        value = record[key]  # Unity's JsonUtility writes a vector as an object.
        return (
            [value[axis] for axis in "xyzw" if axis in value] if isinstance(value, dict) else value
        )

    def parse_pose(record: dict[str, Any], time: float = 0) -> HeadsetPose:
        position, rotation = get_vector(record, "position"), get_vector(record, "rotation")
        return HeadsetPose.from_unity(position, rotation, time)

    def parse_wrist(record: dict[str, Any], side: int) -> Vector | None:
        if controller := record.get(f"{_SIDE_KEYS[side]}_controller"):
            return locate_wrist(parse_pose(controller), side)
        key = f"{_SIDE_KEYS[side]}_wrist"
        return _parse_position(get_vector(record, key)) if record.get(key) else None

    try:
        record = json.loads(line)
        pose = parse_pose(record, float(record["time"]))
        return pose._replace(wrists=(parse_wrist(record, 0), parse_wrist(record, 1)))
    except UserError as error:
        raise UserError(f"{location}: {error}") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise UserError(f"{location}: expected JSON with time, position and rotation.") from None
