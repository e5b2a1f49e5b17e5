"""The calibration file: all that is known about one camera and how it is mounted."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.common.files import atomic_write
from edge.common.schema import Schema
from edge.geometry.lens import LENS_SCHEMA, Lens
from edge.geometry.lens_file import read_lens
from edge.geometry.lens_formats import CALIBRATION_FORMAT
from edge.geometry.mount import Mount

VERSION = 1


@dataclass(frozen=True)
class Calibration:
    """What is None is detected, or has its default."""

    lens: Lens | None = None
    fov: float | None = None
    rotation: float | None = None
    mirror: bool = False
    crop: str | tuple[int, int, int, int] | None = None
    mount: Mount | None = None
    latency: float | None = None  # seconds by which a frame's timestamp is after the headset's
    floor: float | None = None  # the floor's y in the headset's coordinates

    def with_defaults(self, defaults: "Calibration") -> "Calibration":
        """Return this calibration, with what it leaves open taken from `defaults`."""
        stated: dict[str, Any] = {
            name: value for name, value in vars(self).items() if value is not None
        }
        if self.lens or self.fov:  # either one describes the lens
            stated |= {"lens": self.lens, "fov": self.fov}
        stated["mirror"] = self.mirror or defaults.mirror
        return replace(defaults, **stated)


_SCHEMA = Schema(
    Calibration,
    "lens fov rotation mirror crop mount latency floor",
    nested={"lens": LENS_SCHEMA, "mount": Schema(Mount, "forward up left tilt lean twist")},
)


def write_calibration(path: Path, calibration: Calibration) -> None:
    record = {"format": CALIBRATION_FORMAT, "version": VERSION} | _SCHEMA.to_record(calibration)
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(record, indent=1) + "\n")


def read_calibration(path: Path) -> Calibration:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Write a calibration with edge.calibrate.")
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not a calibration file, which is JSON: {error}.") from None
    if not isinstance(record, dict) or record.pop("format", None) != CALIBRATION_FORMAT:
        raise UserError(f"{path} is not a calibration file. Give another tool's file as `lens`.")
    if (version := record.pop("version", None)) != VERSION:
        raise UserError(f"{path} has format version {version}; this release reads {VERSION}.")
    try:
        calibration = _SCHEMA.from_record(record)
    except KeyError as error:
        raise UserError(f"{path} has the unknown key {error}.") from None
    except (TypeError, AttributeError):
        raise UserError(f"{path} has an incomplete lens or mount.") from None
    limits = {"latency": 1, "floor": 3, "forward": 0.6, "up": 0.6, "left": 0.6}
    values: dict[str, Any] = {"latency": calibration.latency, "floor": calibration.floor}
    for key, value in (values | (record.get("mount") or {})).items():
        limit = limits.get(key, 360)
        is_open = value is None and key in values
        if not (is_open or (isinstance(value, int | float) and abs(value) <= limit)):
            raise UserError(f"{path}: {key} is {value!r}; expected -{limit} to {limit}.")
    return replace(calibration, lens=calibration.lens and read_lens(path))
