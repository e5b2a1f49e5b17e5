"""The engine directory: a graph, an optional TensorRT plan, reference poses and a manifest."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge.common.errors import UserError
from edge.common.files import ASSETS, atomic_write, compute_sha256
from edge.common.schema import Schema
from edge.geometry.lens import LENS_SCHEMA, Lens

FORMAT = "segdepth-edge engine"
VERSION = 1
SHIPPED_ENGINE = ASSETS / "headset-int8"
ENGINES_DIRECTORY = Path("engines")
_DEFAULT_POINTER = ENGINES_DIRECTORY / "default.txt"
GRAPH_FILE, PLAN_FILE = "model.onnx", "model.plan"
REFERENCE_FILE, MANIFEST_FILE = "reference.npz", "manifest.json"
REPORT_FILES = ("report.md", "report.json")


@dataclass(frozen=True)
class Manifest:
    network: str
    precision: str
    view: Lens
    output_names: Sequence[str]
    has_neck: bool
    training_data: str | None  # None for untrained weights
    weights_file_name: str | None
    weights_sha256: str | None
    max_drift_mm: float
    hashes: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    plan: dict[str, Any] | None = None  # its builder and device, and whether it has run
    parity: Sequence[dict[str, Any]] = ()

    def write(self, directory: Path) -> None:
        record = {"format": FORMAT, "version": VERSION} | MANIFEST_SCHEMA.to_record(self)
        text = json.dumps(record, indent=2) + "\n"
        (directory / MANIFEST_FILE).write_text(text, encoding="utf-8")


MANIFEST_SCHEMA = Schema(
    Manifest,
    "network precision view outputs has_neck training_data weights weights_sha256 max_drift_mm "
    "hashes versions plan parity",
    renamed={"outputs": "output_names", "weights": "weights_file_name"},
    nested={"view": LENS_SCHEMA},
)


@dataclass(frozen=True)
class EngineDirectory:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | None = None) -> "EngineDirectory":
        """The default is the working directory's last build, or else the engine in the package."""
        path = path or _find_default_engine() or SHIPPED_ENGINE
        if not (path / MANIFEST_FILE).is_file():
            raise UserError(
                f"{path} is not an engine directory. Create one with python -m edge.build."
            )
        fix = "Copy the directory again, or rebuild it with python -m edge.build."
        try:
            record = json.loads((path / MANIFEST_FILE).read_bytes())
            if record.pop("format") != FORMAT:
                raise ValueError
            if record.pop("version") > VERSION:
                raise UserError(f"{path} is from a newer SegDepth Edge. Upgrade to open it.")
            directory = cls(path, MANIFEST_SCHEMA.from_record(record))
            for name in (GRAPH_FILE, REFERENCE_FILE):
                if not directory.is_intact(name):
                    raise UserError(f"{path / name} is missing or damaged. {fix}")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{path / MANIFEST_FILE} is damaged or is not an engine manifest. {fix}"
            ) from None
        return directory

    def is_intact(self, name: str) -> bool:
        """Return whether the file exists and has the hash that the manifest records."""
        path = self.path / name
        return path.is_file() and compute_sha256(path) == self.manifest.hashes.get(name)

    def describe(self) -> str:
        return f"{self.manifest.network} {self.manifest.precision.upper()} in {self.path}"


def set_default_engine(path: Path) -> None:
    """A path inside the working directory is stored as relative, so that the directory can move."""
    path = path.resolve()
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    with atomic_write(_DEFAULT_POINTER) as temporary:
        temporary.write_bytes(bytes(path) + b"\n")


def _find_default_engine() -> Path | None:
    if not _DEFAULT_POINTER.exists():
        return None
    path = Path(os.fsdecode(_DEFAULT_POINTER.read_bytes().strip(b"\r\n")))
    if not (path / MANIFEST_FILE).exists():
        raise UserError(
            f"The default engine {path} is missing. Build it again, or delete {_DEFAULT_POINTER} "
            "to use the engine in the package."
        )
    return path
