"""python -m edge.evaluate"""

import json
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rich
from rich.table import Table

from edge.cli.command import run_command
from edge.cli.options import Directory, OptionalDirectory, OptionalFile
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write
from edge.common.markdown import format_table
from edge.data.cache import CachedDataset
from edge.data.reader import choose_data, find_split_directory
from edge.data.sequences import find_sequences, load_sequences
from edge.engine.directory import EngineDirectory
from edge.engine.loader import load_engine
from edge.engine.target import TargetName
from edge.evaluation import contact_sheets, scoring
from edge.evaluation.sequence_scoring import score_sequences
from edge.geometry.skeleton import compute_joint_errors
from edge.tracking.tracker import Tracker


def main(
    weights: OptionalFile = None,
    engine: OptionalDirectory = None,
    data: OptionalDirectory = None,
    target: TargetName = "auto",
    out: Directory = Path("runs/evaluation"),
    overwrite: bool = False,
    fusion: OptionalFile = None,
) -> None:
    """Measure the accuracy of weights or of an engine: MPJPE by action and by joint, with images.

    Args:
        weights: A weights file. It also gets maps.png, of heatmaps, depth and segmentation.
        engine: An engine directory. With neither option, the default engine.
        data: A data set in xR-EgoPose's layout; its TestSet, if it has one. For a set of sequences,
            world-space error is measured instead.
        target: Where an engine runs.
        out: The directory for scores.json and worst.png.
        overwrite: Replace the scores and images that are in that directory.
        fusion: For sequences, a fusion model. By default the one in the package.
    """
    if weights and engine:
        raise UserError("Give --weights or --engine.")
    if weights and target != "auto":
        raise UserError("Weights run in PyTorch, so --target has no effect. Give --engine.")
    check_can_write(
        [out / "scores.json", out / "worst.png", weights and out / "maps.png"], overwrite
    )
    root, data_description = choose_data(data)
    root = find_split_directory(root, "test") or root
    if find_sequences(root):
        if weights:
            raise UserError("Sequences are scored with an engine. Build one, and give --engine.")
        with Tracker(engine, rotate=0, target=target, fusion=fusion) as tracker:
            print_status(f"Engine: {tracker.engine_directory.describe()}\nData: {root}")
            table = score_sequences(load_sequences(root, tracker), tracker.fusion_model)
        print("World-space error in millimetres, with no alignment\n")
        print(format_table(table[0], (map(row.get, table[0]) for row in table)))
        _write_scores(table, out)
        return
    if fusion:
        raise UserError(f"--fusion has no effect, because {root} holds no sequences.")
    infer: scoring.InferenceFunction
    with ExitStack() as stack:
        if weights:
            from edge.evaluation.reference import get_torch_device, run_reference
            from edge.model.weights import load_weights

            loaded, device = load_weights(weights), get_torch_device()
            view, infer = (
                loaded.network.spec.view,
                partial(run_reference, loaded.network.to(device)),
            )
            print_status(f"Network: {loaded.describe()}\nDevice: PyTorch FP32 on {device}")
        else:
            directory = EngineDirectory.open(engine)
            runner = stack.enter_context(load_engine(directory, target))
            view, infer = directory.manifest.view, lambda views: runner.infer({"view": views})
            print_status(f"Engine: {directory.describe()}\nDevice: {runner.description}")
        print_status(f"Data: {data_description} ({root.name})")
        dataset = CachedDataset(root, view)
        outputs = scoring.infer_dataset(infer, dataset)
        scores = scoring.score_outputs(outputs, dataset)
        if "presence" in outputs:
            scores["tracked"] = scoring.compute_tracked_fractions(infer, outputs, dataset)
    _print_scores(scores)

    _write_scores(scores, out)
    records = dataset.records[dataset.records["posed"]]
    points = outputs["points"][dataset.records["posed"]]
    errors = 1000 * compute_joint_errors(points, records["points"]).mean(axis=1)
    rows = np.argsort(-errors)[:24]
    worst = dataset.get_views(records[rows]), points[rows], records["points"][rows], errors[rows]
    cv2.imencode(".png", contact_sheets.draw_poses(*worst, view))[1].tofile(out / "worst.png")
    if weights:
        views = dataset.get_views(records[:: 1 + len(records) // 6])
        maps = run_reference(loaded.network, views, ("heatmaps", "depth", "regions"))
        cv2.imencode(".png", contact_sheets.draw_maps(views, maps))[1].tofile(out / "maps.png")
    print_status(f"Wrote scores and images to {out}")


def _write_scores(scores: object, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")


def _print_scores(scores: dict[str, Any]) -> None:
    def print_table(heading: str, unit: str, rows: dict[str, float], style: str = ".1f") -> None:
        table = Table(heading, box=None, pad_edge=False, caption=" ")
        table.add_column(unit, justify="right")
        for name, value in rows.items():
            table.add_row(name, format(value, style))
        rich.print(table)

    baseline = {"Mean-pose baseline": scores["mean_pose"]}
    print_table(f"Action ({scores['frames']} frames)", "MPJPE, mm", scores["by_action"] | baseline)
    print_table("Joint", "MPJPE, mm", scores["by_joint"] | scores["by_part"])
    if "confidence" in scores:
        curve = {f"{decile['confidence']:.3f}": decile["error"] for decile in scores["confidence"]}
        print_table("Confidence, by decile", "Camera-frame error, mm", curve)
    if "tracked" in scores:
        print_table("Frames", "Tracked", scores["tracked"], ".1%")


if __name__ == "__main__":
    run_command(main, extra="build")
