"""python -m edge"""

import argparse
import runpy
from importlib import metadata

from edge.cli.command import choose_subcommand

COMMANDS = {
    "run": "Track a camera, a video or images.",
    "calibrate": "Measure a camera's lens, and its mount on the headset.",
    "build": "Compile a network to an engine, and measure its parity with PyTorch.",
    "convert": "Convert a PyTorch checkpoint to a weights file.",
    "evaluate": "Measure the accuracy of weights or of an engine.",
    "train": "Train a network.",
    "render": "Render a synthetic data set.",
    "doctor": "List what this machine has, and what is missing.",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m edge",
        description="Body tracking from one fisheye camera under a headset.",
        epilog="Run a command as python -m edge.COMMAND, and add --help for its options.",
    )
    version = f"SegDepth Edge {metadata.version('segdepth-edge')}"
    parser.add_argument("--version", action="version", version=version)
    if command := choose_subcommand(parser, COMMANDS):
        runpy.run_module(f"edge.{command}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
