"""BVH motion capture, read and retargeted to our rig."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import atomic_write, get_natural_sort_key
from edge.data.layout import SPLITS
from edge.renderer import rig
from edge.renderer.bvh import parse_bvh
from edge.renderer.joint_names import JOINT_NAMES_FILE, map_joints
from edge.renderer.retargeting import retarget_motion


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    postures: Array  # (frames, 22, 3, 3)
    travel: Array  # (frames, 3): the hips' position, in leg lengths
    frame_rate: float

    @property
    def subject(self) -> str:
        return get_subject(self.name)

    @property
    def times(self) -> Array:
        return np.arange(len(self.postures)) / self.frame_rate

    def trim(self, start: float, seconds: float) -> "Clip":
        span = slice(round(start * self.frame_rate), round((start + seconds) * self.frame_rate))
        return Clip(self.name, self.postures[span], self.travel[span], self.frame_rate)

    def resample(self, frame_rate: float) -> "Clip":
        known = self.times
        times = np.arange(0, known[-1], 1 / frame_rate)
        bones = [
            Slerp(known, Rotation.from_matrix(bone))(times).as_matrix()
            for bone in self.postures.swapaxes(0, 1)
        ]
        travel = [np.interp(times, known, axis) for axis in self.travel.T]
        return Clip(self.name, np.stack(bones, axis=1), np.stack(travel, axis=1), frame_rate)


def read_clip(path: Path) -> Clip:
    """Read a BVH file. A joint-names.json beside it names any joints that are not recognized."""
    given = _read_json_object(path.with_name(JOINT_NAMES_FILE), rig.NAMES, None)
    try:
        motion = parse_bvh(path.read_text(encoding="utf-8-sig"))
        return Clip(
            path.stem, *retarget_motion(motion, map_joints(motion, given)), motion.frame_rate
        )
    except UserError as error:
        raise UserError(f"{path}: {error}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def find_clips(directory: Path) -> list[Path]:
    paths = (p for p in directory.rglob("[!.]*") if p.suffix.lower() == ".bvh")
    if not (clips := sorted(paths, key=get_natural_sort_key)):
        raise UserError(f"{directory} holds no BVH files. Set `motion` to a directory of them.")
    return clips


def split_by_subject(
    paths: list[Path], record_path: Path | None = None, stated_path: Path | None = None
) -> dict[str, list[Path]]:
    """Assign every fifth subject to testing and every tenth to validation.

    `stated_path` may hold other assignments. All are kept in `record_path`, so that adding clips
    never moves a subject.
    """
    assignments: dict[str, str] = {}
    for source in filter(None, (stated_path, record_path)):
        assignments |= _read_json_object(source, None, SPLITS)
    splits: dict[str, list[Path]] = {split: [] for split in SPLITS}
    for path in paths:
        rank = len(assignments)
        default = "test" if rank % 5 == 4 else "val" if rank % 10 == 3 else "train"
        splits[assignments.setdefault(get_subject(path.stem), default)].append(path)
    if record_path:
        with atomic_write(record_path) as temporary:
            temporary.write_text(json.dumps(assignments, indent=1) + "\n")
    return splits


def get_subject(clip_name: str) -> str:
    return clip_name.split("_")[0]


def _read_json_object(
    path: Path, keys: Collection[str] | None, values: Collection[str] | None
) -> dict[str, str]:
    """Return an object of strings, limited to the `keys` and `values` given, or {} with no file."""
    try:
        entries = json.loads(path.read_bytes()).items() if path.exists() else ()
    except json.JSONDecodeError as error:
        raise UserError(f"{path} has a syntax error: {error}.") from None
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a JSON object.") from None
    for key, value in entries:
        for text, allowed in ((key, keys), (value, values)):
            if not isinstance(text, str) or (allowed and text not in allowed):
                raise UserError(
                    f"{path} has {text!r}; expected {', '.join(allowed or ['a name'])}."
                )
    return dict(entries)
