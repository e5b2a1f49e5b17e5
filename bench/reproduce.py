"""python bench/reproduce.py"""

import json as jsonlib
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from reporting import Row, print_table, save_results

from edge.cli.command import run_command
from edge.cli.options import Directory, OptionalFile, with_metavar
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write

# MPJPE over all actions, as published.
TABLE_2 = {
    "xregopose": 146.1, "xregopose-depth": 135.6, "xregopose-segdepth": 130.1,
    "mo2cap2": 145.8, "mo2cap2-depth": 131.0, "mo2cap2-segdepth": 130.9,
    "paper-heatmap": 71.6, "paper-depth": 68.2, "paper": 65.7,
}  # fmt: skip
TABLE_3 = {"paper-dual": 66.4, "paper": 65.7}
TABLE_4 = {"paper-heatmap": 71.6, "paper-depth": 68.2, "paper-body": 75.8, "paper": 65.7}
PUBLISHED_MB = {"paper-dual": 277.8, "paper": 251.2}
REPEATED = ("paper-heatmap", "paper")


def _train_and_evaluate(name: str, seed: int, data: Path, out: Path, options: list[str]) -> Row:
    """Train and evaluate one network. Training resumes by itself, and refuses changed options."""
    run = out / f"{name}-seed{seed}"
    weights = run / f"{run.name}.safetensors"
    commands = [["edge.train", "--model", name, "--seed", str(seed), *options]]
    if not (run / "scores.json").exists():
        commands.append(["edge.evaluate", "--weights", str(weights)])
    for command in commands:
        full = [sys.executable, "-m", *command, "--data", str(data), "--out", str(run)]
        if subprocess.run(full, stdout=subprocess.DEVNULL).returncode:
            raise UserError(f"{command[0]} failed for {name}. Run this again to resume.")
    return jsonlib.loads((run / "scores.json").read_text()) | {"MB": weights.stat().st_size / 1e6}


def main(
    data: Directory = Path("calibration/xr-egopose"),
    out: Directory = Path("runs/reproduction"),
    epochs: Annotated[float, with_metavar("COUNT")] = 10,
    width: Annotated[float, with_metavar("FRACTION")] = 1.0,
    size: Annotated[int, with_metavar("PIXELS")] = 256,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Train every network in the paper on an equal budget, and print its Tables 2, 3 and 4.

    Args:
        data: A set with TrainSet and TestSet. On xR-EgoPose the defaults are the full reproduction.
        out: Where the runs go. Repeat the command to resume.
        epochs: Passes over the data, for each network.
        width: A fraction of the channels. Below 1 there are no ImageNet weights to start from.
        size: The view's side in pixels.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    if not (data / "TrainSet").is_dir() or not (data / "TestSet").is_dir():
        raise UserError(f"{data} needs a TrainSet and a TestSet. python -m edge.render makes both.")
    options = ["--epochs", str(epochs), "--width", str(width), "--size", str(size)]
    options += ["--no-imagenet"] if width != 1 else []
    runs = [(name, 0) for name in TABLE_2 | TABLE_3 | TABLE_4] + [(name, 1) for name in REPEATED]
    scores = {}
    for number, (name, seed) in enumerate(runs, 1):
        print_status(f"\n{name}, seed {seed} ({number} of {len(runs)})")
        scores[name, seed] = _train_and_evaluate(name, seed, data, out, options)

    def create_row(name: str, published: float) -> Row:
        return {"Network": name, "MPJPE": scores[name, 0]["mpjpe"], "Published": published}

    results = {
        "Table 2: MPJPE by action, in millimetres.": [
            {"Network": name, **scores[name, 0]["by_action"], "Published": published}
            for name, published in TABLE_2.items()
        ],
        "Table 3: one decoder or two.": [
            create_row(*item)
            | {"MB": scores[item[0], 0]["MB"], "Published MB": PUBLISHED_MB[item[0]]}
            for item in TABLE_3.items()
        ],
        "Table 4: what is segmented.": [create_row(*item) for item in TABLE_4.items()],
        "Noise: the same training from another seed.": [
            {"Network": name, **{f"Seed {seed}": scores[name, seed]["mpjpe"] for seed in (0, 1)}}
            for name in REPEATED
        ],
    }
    for title, rows in results.items():
        print_table(title, rows)
    print(f"\nThe mean pose scores {scores['paper', 0]['mean_pose']:.1f} mm on {data}.")
    save_results(results, json)


if __name__ == "__main__":
    run_command(main, extra="train")
