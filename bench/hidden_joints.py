"""python bench/hidden_joints.py

A camera on the head cannot see past the chest. This asks how much of an engine's error is due to
that, and what the error would be if every visible joint were located exactly.
"""

import numpy as np
import torch
from reporting import print_table, save_results
from torch import Tensor, nn

from edge.cli.command import run_command
from edge.cli.options import Count, Directory, OptionalDirectory, OptionalFile
from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import check_can_write
from edge.common.progress import report_progress
from edge.data.cache import CachedDataset
from edge.data.reader import find_split_directory
from edge.engine.directory import EngineDirectory
from edge.engine.loader import load_engine
from edge.evaluation.scoring import infer_dataset
from edge.geometry.lens import Lens
from edge.geometry.skeleton import (
    BELOW_HIPS,
    NECK,
    POINT_INDEX,
    POINTS,
    SIDES,
    compute_joint_errors,
)
from edge.training.batches import create_targets

MAX_JOINT_DEPTH = (
    0.25  # metres. A surface further than this in front of a joint belongs to something else.
)
PARTS = {
    "Hands": [POINT_INDEX[side + "Hand"] for side in SIDES],
    "Knees, ankles and toes": BELOW_HIPS,
    "All": list(range(NECK)),
}


def compute_visibility(records: Array, planes: Array, view: Lens) -> Array:
    """Return (frames, 17): whether each point is in the view and not occluded."""
    targets = create_targets(records, view, None)
    points, is_in_view, keypoints_2d = (
        targets[name].numpy() for name in ("points", "visible", "keypoints_2d")
    )
    x, y = np.moveaxis((keypoints_2d * view.size).astype(int), -1, 0)
    code = planes[records["row"][:, None], y * is_in_view, x * is_in_view, 3]
    surface = 10 * (code / 255) ** 2.2  # xR-EgoPose's depth code
    return np.asarray(is_in_view & (surface > np.linalg.norm(points, axis=-1) - MAX_JOINT_DEPTH))


class OracleModel(nn.Module):
    """Takes the true positions of the visible joints, and predicts the hidden ones."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(3) for layer in (nn.LazyLinear(256), nn.GELU())]
        self.layers = nn.Sequential(*hidden, nn.LazyLinear(3 * len(POINTS)))

    def forward(self, points: Tensor, is_visible: Tensor) -> Tensor:
        is_visible = is_visible[..., None]
        prediction = self.layers(torch.cat([3 * points * is_visible, is_visible], -1).flatten(1))
        return torch.where(is_visible, points, prediction.view_as(points) / 2)

    def fit(self, points: Tensor, is_visible: Tensor, steps: int) -> None:
        self(points[:1], is_visible[:1])  # sizes the lazy layers
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
        for rows in report_progress(
            torch.randint(len(points), (steps, 256)), "Training the oracle", steps
        ):
            optimizer.zero_grad()
            (self(points[rows], is_visible[rows]) - points[rows]).norm(dim=-1).mean().backward()
            optimizer.step()
            schedule.step()


def _load_joints(data: CachedDataset) -> tuple[Tensor, Tensor]:
    records = data.records[data.records["posed"]]
    if not records["has_depth"].all():
        raise UserError("Every frame needs its depth image, which tells what is hidden.")
    is_visible = compute_visibility(records, data.planes, data.view)
    return torch.tensor(records["points"].copy()), torch.tensor(is_visible)


def main(
    data: Directory,
    engine: OptionalDirectory = None,
    steps: Count = 6000,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Split an engine's error between visible and hidden joints, and compare it with an oracle's.

    Args:
        data: A set in xR-EgoPose's layout, with depth, a TrainSet and a TestSet.
        engine: An engine directory. By default the last build, or else the one in the package.
        steps: Steps of training for the oracle.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    directory = EngineDirectory.open(engine)
    roots = [root for split in ("train", "test") if (root := find_split_directory(data, split))]
    if len(roots) < 2:
        raise UserError(f"{data} needs both a TrainSet and a TestSet.")
    training, test = (CachedDataset(root, directory.manifest.view) for root in roots)
    truth, is_visible = _load_joints(test)
    with load_engine(directory) as runner:
        predictions = {
            "Engine": infer_dataset(lambda views: runner.infer({"view": views}), test)["points"][
                test.records["posed"]
            ]
        }
    torch.manual_seed(0)
    oracle = OracleModel()
    oracle.fit(*_load_joints(training), steps)
    predictions["Oracle"] = oracle(truth, is_visible).detach().numpy()

    rows = []
    for part, joints in PARTS.items():
        hidden = ~is_visible.numpy()[:, joints]
        for name, points in predictions.items():
            errors = 1000 * compute_joint_errors(points, truth.numpy())[:, joints]
            split = {"Visible": errors[~hidden], "Hidden": errors[hidden], "Both": errors}
            means = {label: float(e.mean()) if e.size else None for label, e in split.items()}
            rows.append({"Joints": part, "% hidden": 100 * hidden.mean(), "By": name, **means})
    print_table(
        "MPJPE in millimetres. The oracle is given the true position of each visible joint.", rows
    )
    save_results({"hidden_joints": rows}, json)


if __name__ == "__main__":
    run_command(main, extra="train")
