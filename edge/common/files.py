"""Standard directories, file hashes and atomic writes."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.common.errors import UserError

ASSETS = Path(__file__).parents[1] / "assets"
DEMO = ASSETS / "demo"


def get_cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "segdepth-edge"
    return Path(os.environ.get("SEGDEPTH_CACHE") or default)


def compute_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def compute_key(value: object) -> str:
    """Return a short hash of a JSON-compatible value, to name a cache entry."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def get_natural_sort_key(path: Path | str) -> list[int | str]:
    """Return a key that sorts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def check_can_write(paths: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse to replace any of `paths` unless `overwrite` is set. Devices and pipes are exempt."""
    for path in filter(None, paths):
        if path.is_dir():
            raise UserError(f"Cannot write {path}, because it is a directory.")
        if path.is_file() and not overwrite:
            raise UserError(f"{path} exists. Name another file, or use `overwrite` to replace it.")


@contextmanager
def atomic_write(destination: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which replaces `destination` on success."""
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".staging-", dir=destination.parent))
    replacement, backup = staging / destination.name, staging / f"{destination.name}.old"
    try:
        yield replacement
        if replacement.is_dir() and destination.is_dir():
            destination.rename(backup)
        replacement.replace(destination)
    finally:
        if backup.exists() and not destination.exists():
            backup.rename(destination)
        shutil.rmtree(staging)
