"""Option types, with the metavariables that help texts show for them."""

from pathlib import Path
from typing import Annotated, Any

import tyro


def with_metavar(metavar: str | None) -> Any:
    """Return an annotation that names an option's value and shows its default, if it has one."""
    return tyro.conf.arg(metavar=metavar, help_behavior_hint=_format_default)


def _format_default(default: str) -> str:
    return "" if default in ("None", "''") else f"(default: {default})"


File = Annotated[Path, with_metavar("FILE")]
Directory = Annotated[Path, with_metavar("DIRECTORY")]
Count = Annotated[int, with_metavar("COUNT")]
Seconds = Annotated[float, with_metavar("SECONDS")]
Seed = Annotated[int, with_metavar("SEED")]
OptionalFile = Annotated[Path | None, with_metavar("FILE")]
OptionalDirectory = Annotated[Path | None, with_metavar("DIRECTORY")]
OptionalPath = Annotated[Path | None, with_metavar("PATH")]
OptionalCount = Annotated[int | None, with_metavar("COUNT")]
OptionalName = Annotated[str | None, with_metavar("NAME")]
OptionalBool = Annotated[bool | None, with_metavar(None)]
OptionalAddress = Annotated[str | None, with_metavar("HOST:PORT")]
