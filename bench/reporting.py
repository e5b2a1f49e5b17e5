"""How every benchmark prints and stores its results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge.common.machine import describe_cpu, get_versions
from edge.common.markdown import format_table

Row = dict[str, Any]


def compute_percentiles(milliseconds: Any) -> dict[str, float]:
    return {f"p{p}": float(np.percentile(milliseconds, p)) for p in (50, 90, 99)}


def print_table(title: str, rows: Sequence[Row]) -> None:
    """Print a Markdown table with a column for every key."""
    longest_first = sorted(rows, key=len, reverse=True)
    header = list(dict.fromkeys(key for row in longest_first for key in row))
    print(f"\n{title}\n\n{format_table(header, [map(row.get, header) for row in rows])}")


def save_results(results: Mapping[str, Any], json_path: Path | None) -> None:
    """Print the hardware and versions, and write them with `results` to `json_path`."""
    versions = get_versions()
    print(f"\n{describe_cpu()}. " + ", ".join(f"{name} {v}" for name, v in versions.items()))
    if json_path:
        record = {"cpu": describe_cpu(), "versions": versions, **results}
        json_path.write_text(json.dumps(record, indent=1) + "\n")


def report_tables(tables: Mapping[str, Sequence[Row]], json_path: Path | None) -> None:
    for title, rows in tables.items():
        print_table(title, rows)
    save_results(tables, json_path)
