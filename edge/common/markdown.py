"""Markdown tables, padded so that they also read well in a terminal."""

from collections.abc import Iterable


def _format_cell(value: object) -> str:
    text = f"{value:.2f}" if isinstance(value, float) else "–" if value is None else str(value)
    return text.replace("|", "\\|").replace("<", "&lt;").replace("\n", " ")


def format_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [[_format_cell(value) for value in line] for line in (header, *rows)]
    widths = [min(max(3, *map(len, column)), 48) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    padded = (map(str.ljust, line, widths) for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
