"""python -m edge.build"""

from typing import Annotated, Literal

from edge.cli.command import run_command
from edge.cli.options import (
    OptionalCount,
    OptionalDirectory,
    OptionalFile,
    OptionalName,
    OptionalPath,
    with_metavar,
)
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.data.reader import BUNDLED_FRAMES, USER_DATA, choose_data
from edge.engine.directory import ENGINES_DIRECTORY, set_default_engine
from edge.engine.target import TargetName, select_target


def main(
    precision: Literal["int8", "fp16", "fp32"] = "int8",
    model: OptionalName = None,
    weights: OptionalFile = None,
    data: OptionalPath = None,
    eval_data: OptionalPath = None,
    target: TargetName = "auto",
    out: OptionalDirectory = None,
    max_drift: Annotated[float, with_metavar("MM")] = 10.0,
    frames: OptionalCount = None,
    make_default: bool = True,
    overwrite: bool = False,
) -> None:
    """Compile a network to an engine directory, and measure its parity with PyTorch.

    Args:
        precision: Numeric precision of the engine.
        model: A network by name; by default headset, the only one with shipped weights.
        weights: A file from edge.train or edge.convert.
        data: xR-EgoPose or a part of it, a directory of frames, or a video. By default
            calibration/xr-egopose, or else the bundled frames.
        eval_data: Other frames to measure parity on. By default a held-out part of the data.
        target: With auto, TensorRT if there is an NVIDIA GPU, and otherwise the CPU.
        out: The engine directory. By default engines/NAME-PRECISION.
        max_drift: Refuse an engine whose joints are further than this from PyTorch's on average.
        frames: Measure parity on at most this many frames. By default 2200.
        make_default: Make this the default engine for commands in the working directory.
        overwrite: Replace the engine that is in the engine directory.
    """
    from edge.compiler import builder, samples
    from edge.model.weights import choose_weights, record_weights_location

    if model and weights:
        raise UserError("A weights file names its own network. Give --model or --weights.")
    if not max_drift > 0 or (frames is not None and frames < 1):
        raise UserError("--max-drift and --frames must be above zero.")
    selected_target = select_target(target, for_build=True)
    chosen = choose_weights(model, weights)
    out = out or ENGINES_DIRECTORY / f"{chosen.name}-{precision}"
    builder.check_output_directory(out, overwrite)
    root, data_description = choose_data(data)
    print_status(f"Network: {chosen.describe()}\nData: {data_description}")
    if root == BUNDLED_FRAMES:
        print_status(f"  To calibrate on xR-EgoPose, link it at {USER_DATA} or give --data.")
    print_status(f"Engine: {out} ({precision.upper()})\nDevice: {selected_target.describe()}")

    view = chosen.network.spec.view
    splits = samples.load_splits(data, eval_data, view, frames or samples.PARITY_FRAMES)
    builder.build_engine(chosen, precision, splits, selected_target, out, max_drift)
    print_status(f"Wrote {out}. See {out / 'report.md'}")
    if not chosen.path:
        print_status("Its weights are random, so it is only for bench/latency.py.")
        return
    record_weights_location(chosen.path)
    if make_default:
        set_default_engine(out)
        print_status("It is now the default engine in this directory.")


if __name__ == "__main__":
    run_command(main, extra="build")
