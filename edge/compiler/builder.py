"""One build, from weights to an engine directory: graph, plan, parity and gates."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from torch import fx

from edge.common.errors import UserError
from edge.common.files import atomic_write, compute_sha256
from edge.common.machine import describe_cpu, get_versions
from edge.compiler import gates
from edge.compiler.backends import open_backends
from edge.compiler.calibrate import calibrate
from edge.compiler.export import export_onnx
from edge.compiler.graph import (
    count_multiply_adds,
    create_blank_view,
    iterate_layers,
    trace_pose_graph,
)
from edge.compiler.half import convert_to_half
from edge.compiler.parity import PARITY_SUMMARY_SCHEMA, Parity, measure_parity
from edge.compiler.qdq import convert_to_int8
from edge.compiler.report import Report
from edge.compiler.samples import Samples, Splits, load_parity_samples
from edge.data.reader import BUNDLED_FRAMES
from edge.engine.base import NamedArrays
from edge.engine.directory import (
    GRAPH_FILE,
    MANIFEST_FILE,
    PLAN_FILE,
    REFERENCE_FILE,
    REPORT_FILES,
    Manifest,
)
from edge.engine.plan import build_plan
from edge.engine.target import Target
from edge.evaluation.reference import get_torch_device, run_reference
from edge.evaluation.scoring import InferenceFunction
from edge.model.network import Network
from edge.model.weights import Weights

logger = logging.getLogger(__name__)

Precision = Literal["int8", "fp16", "fp32"]

_REFERENCE_FRAME_COUNT = 4
_BUNDLED_FRAME_COUNT = 60
_ENGINE_FILES = {GRAPH_FILE, PLAN_FILE, REFERENCE_FILE, MANIFEST_FILE, *REPORT_FILES}
_ACCURACY_ADVICE = (
    "Check the options of edge.convert, or set `data` to frames like the training set"
)
_DRIFT_ADVICE = {
    "int8": "Calibrate on varied frames like your own with `data`, or set `precision` to fp16",
    "fp16": "Set `precision` to int8 or fp32, which do not overflow",
    "fp32": "Try another `target`",
}


def check_output_directory(directory: Path, overwrite: bool) -> None:
    names = {path.name for path in directory.iterdir()} if directory.is_dir() else set()
    # Files such as model.onnx are ours only if they are beside our reports.
    if directory.is_file() or (names and not names >= set(REPORT_FILES)):
        raise UserError(
            f"{directory} holds files that no build wrote. Set `out` to a new directory."
        )
    if names and not overwrite:
        raise UserError(f"{directory} holds an engine. Set another `out`, or use `overwrite`.")


def build_engine(
    weights: Weights,
    precision: Precision,
    splits: Splits,
    target: Target,
    output_directory: Path,
    max_drift: float,
) -> Report:
    network = weights.network
    reference = run_reference(network.to(get_torch_device()), splits.parity.views)
    report = _create_report(weights, precision, splits, target, sorted(reference), max_drift)
    traced = _convert_precision(trace_pose_graph(network), precision, splits, report)
    refusal_directory = Path(f"{output_directory.resolve()}.refused")
    with atomic_write(output_directory) as directory:
        directory.mkdir()
        export_onnx(traced, create_blank_view(network), directory / GRAPH_FILE)
        if target.tensorrt:
            plan = build_plan(target, directory / GRAPH_FILE, report.manifest)
            (directory / PLAN_FILE).write_bytes(plan)
        with open_backends(directory, traced, precision, target) as backends:
            for name, infer in backends.items():
                outputs = infer(splits.parity.views)
                report.parity.append(measure_parity(name, outputs, reference, splits.parity))
                if not (directory / REFERENCE_FILE).exists():
                    _write_reference(directory / REFERENCE_FILE, outputs, reference, splits.parity)
            skip_reason = gates.get_generalization_skip_reason(precision, splits)
            bundled = skip_reason or _measure_bundled_parity(network, infer)
        _apply_gates(report, gates.check_beats_mean_pose(reference, splits.parity), bundled, target)
        report.manifest = _complete_manifest(report, directory, target)
        if report.failures:
            _refuse_build(report, refusal_directory)
        report.write(directory)
        report.manifest.write(directory)
        # The new directory replaces the old one, so it takes over every file that is the user's.
        for path in output_directory.iterdir() if output_directory.is_dir() else ():
            if path.name not in _ENGINE_FILES:
                path.rename(directory / path.name)
    if refusal_directory.is_dir() and {p.name for p in refusal_directory.iterdir()} == {
        *REPORT_FILES
    }:
        shutil.rmtree(refusal_directory)
    return report


def _convert_precision(
    traced: fx.GraphModule, precision: Precision, splits: Splits, report: Report
) -> fx.GraphModule:
    if precision != "int8":
        return convert_to_half(traced) if precision == "fp16" else traced
    config = calibrate(traced, splits.calibration.views, splits.range_selection.views)
    work = {node.target: count_multiply_adds(node, layer) for node, layer in iterate_layers(traced)}
    report.float_layers = dict(config.float_layers)
    report.int8_fraction = 1 - sum(work[name] for name in config.float_layers) / sum(work.values())
    logger.info(
        f"{report.int8_fraction:.2%} of multiply-adds in INT8; "
        f"{len(config.float_layers)} layers in float"
    )
    return convert_to_int8(traced, config)


def _write_reference(
    path: Path, outputs: NamedArrays, reference: NamedArrays, samples: Samples
) -> None:
    """Store the frames that most clearly show a body."""
    presence = reference["presence"][:, 0] if "presence" in reference else 1 * samples.is_labelled
    rows = np.argsort(-presence)[:_REFERENCE_FRAME_COUNT]
    np.savez_compressed(path, views=samples.views[rows], points=outputs["points"][rows])


def _measure_bundled_parity(network: Network, infer: InferenceFunction) -> Parity | str:
    """Return the parity, or why it would mean nothing."""
    samples = load_parity_samples(BUNDLED_FRAMES, network.spec.view, _BUNDLED_FRAME_COUNT)
    reference = run_reference(network, samples.views)
    if (accuracy := gates.check_beats_mean_pose(reference, samples)).status == "failed":
        return f"the weights do not work on them: {accuracy.reason}"
    return measure_parity("On the bundled frames", infer(samples.views), reference, samples)


def _apply_gates(
    report: Report, accuracy: gates.Gate, bundled: Parity | str, target: Target
) -> None:
    max_drift = report.manifest.max_drift_mm
    results = [accuracy, *(g for p in report.parity for g in gates.check_parity(p, max_drift))]
    results.append(gates.check_generalization(bundled, max_drift))
    if report.manifest.training_data:
        for parity in (*report.parity, bundled):
            if isinstance(parity, Parity):
                logger.info(parity.summarize())
    else:
        results = [replace(g, status="skipped", reason="the weights are random") for g in results]
    report.gates = [*results, gates.check_plan_has_run(target)]


def _refuse_build(report: Report, directory: Path) -> None:
    check_output_directory(directory, overwrite=True)
    directory.mkdir(exist_ok=True)
    report.write(directory)
    advice = f"{_DRIFT_ADVICE[report.manifest.precision]}. `max_drift` changes the limit"
    if report.gates[0].status == "failed":
        advice = _ACCURACY_ADVICE
    raise UserError(f"Refused: {report.failures[0]}.\n{advice}. See {directory / REPORT_FILES[0]}")


def _create_report(
    weights: Weights,
    precision: Precision,
    splits: Splits,
    target: Target,
    output_names: list[str],
    max_drift: float,
) -> Report:
    spec, path = weights.network.spec, weights.path
    manifest = Manifest(
        spec.architecture,
        precision,
        spec.view,
        output_names,
        spec.has_neck,
        weights.training_data,
        path.name if path else None,
        compute_sha256(path) if path else None,
        max_drift,
        versions=get_versions(),
    )
    used = {"ranges": splits.calibration, "search": splits.range_selection}
    used = (used if precision == "int8" else {}) | {"parity": splits.parity}
    summaries = {key: {"frames": len(s.views), "sources": s.sources} for key, s in used.items()}
    hardware = ", ".join([describe_cpu(), *([target.gpu.name] if target.gpu else [])])
    return Report(
        manifest,
        splits.description,
        hardware,
        splits.disjoint_by,
        splits.duplicate_count,
        summaries,
    )


def _complete_manifest(report: Report, directory: Path, target: Target) -> Manifest:
    return replace(
        report.manifest,
        hashes={path.name: compute_sha256(path) for path in sorted(directory.iterdir())},
        plan=target.tensorrt.identity | {"verified": bool(target.gpu)} if target.tensorrt else None,
        parity=[PARITY_SUMMARY_SCHEMA.to_record(parity) for parity in report.parity],
    )
