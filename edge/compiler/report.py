"""The build's report, as Markdown and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge.common.markdown import format_table
from edge.common.schema import Schema
from edge.compiler.gates import GATE_SCHEMA, Gate
from edge.compiler.parity import PARITY_SCHEMA, Parity
from edge.engine.directory import MANIFEST_SCHEMA, REPORT_FILES, Manifest

_SPLIT_NAMES = {"ranges": "Calibration", "search": "Range selection", "parity": "Parity"}


@dataclass
class Report:
    manifest: Manifest
    data: str
    hardware: str
    disjoint_by: str
    duplicate_count: int
    splits: dict[str, dict[str, Any]]  # by the stored keys of _SPLIT_NAMES
    parity: list[Parity] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    int8_fraction: float | None = None
    float_layers: dict[str, str] = field(default_factory=dict)

    @property
    def failures(self) -> list[str]:
        return [gate.describe() for gate in self.gates if gate.status == "failed"]

    def write(self, directory: Path) -> None:
        markdown = "\n\n".join(self._format_sections())
        texts = markdown, json.dumps(_REPORT_SCHEMA.to_record(self), indent=1)
        for name, text in zip(REPORT_FILES, texts, strict=True):
            (directory / name).write_text(text + "\n", encoding="utf-8")

    def _format_sections(self) -> Iterator[str]:
        manifest, status = self.manifest, "refused" if self.failures else "accepted"
        yield f"# {manifest.network} at {manifest.precision.upper()}: {status}"
        yield from (f"**Refused:** {failure}." for failure in self.failures)
        yield (
            "Drift is a joint's distance from where PyTorch FP32 puts it, in the camera frame. "
            "MPJPE is the mean distance from the labels, relative to Neck. Both are in millimetres."
        )
        weights = f"{manifest.weights_file_name} (SHA-256 {manifest.weights_sha256})"
        yield format_table(("Item", "Value"), [
            ("Weights", weights if manifest.training_data else "random, for timing only"),
            *((name, f"SHA-256 {digest}") for name, digest in manifest.hashes.items()),
            ("Hardware", self.hardware),
            ("Versions", ", ".join(f"{name} {v}" for name, v in manifest.versions.items())),
            ("TensorRT plan", manifest.plan["builder"] if manifest.plan else "built on first load"),
        ])  # fmt: skip

        yield "## Gates"
        rows = [(g.name, g.subject, g.limit, g.status, g.reason) for g in self.gates]
        yield format_table(("Gate", "Measured on", "Limit", "Status", "Why"), rows)

        yield "## Parity"
        header = "Back end", "Frames", "Drift", "p99 of frames", "MPJPE FP32", "MPJPE"
        yield format_table((*header, "Rise, 95% interval"), map(_format_parity_row, self.parity))
        for parity in self.parity:
            yield f"### Drift on {parity.backend}"
            for label, groups in (
                ("Joint", parity.drift_by_joint),
                ("Action", parity.drift_by_action),
            ):
                statistics = [(name, *values.values()) for name, values in groups.items()]
                yield format_table((label, "Mean", "p95", "Max"), statistics)

        if self.int8_fraction is not None:
            yield f"## Layers in float\n\n{self.int8_fraction:.2%} of multiply-adds are in INT8."
            yield format_table(("Layer", "Why"), self.float_layers.items())
        yield (
            f"## Data\n\nThe frames are from {self.data}. The splits have separate "
            f"{self.disjoint_by}, and {self.duplicate_count} near-duplicate frames were excluded."
        )
        splits = [
            (_SPLIT_NAMES[k], s["frames"], ", ".join(s["sources"])) for k, s in self.splits.items()
        ]
        yield format_table(("Split", "Frames", "From"), splits)


_REPORT_SCHEMA = Schema(
    Report,
    "manifest data hardware disjoint_by duplicates splits parity gates int8_share in_float faults",
    renamed={
        "duplicates": "duplicate_count",
        "int8_share": "int8_fraction",
        "in_float": "float_layers",
        "faults": "failures",
    },
    nested={"manifest": MANIFEST_SCHEMA, "parity": PARITY_SCHEMA, "gates": GATE_SCHEMA},
)


def _format_parity_row(parity: Parity) -> tuple[object, ...]:
    return (
        parity.backend,
        parity.frame_count,
        parity.drift["mean"],
        parity.frame_drift_p99,
        parity.mpjpe_fp32,
        parity.mpjpe,
        " to ".join(f"{bound:+.2f}" for bound in parity.mpjpe_rise_95) or None,
    )
