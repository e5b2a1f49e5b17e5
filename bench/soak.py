"""python bench/soak.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
from command_process import get_resident_megabytes, start_tracking
from reporting import compute_percentiles, print_table, save_results
from synthetic_inputs import write_long_video

from edge.cli.command import run_command
from edge.cli.options import Count, OptionalDirectory, OptionalFile
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write


def main(
    frames: Count = 100_000,
    engine: OptionalDirectory = None,
    json: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Run edge.run on one long video, and show its memory and time per frame in each tenth.

    Args:
        frames: The video's length.
        engine: An engine directory. By default the last build, or else the one in the package.
        json: Write the results here as well.
        overwrite: Replace the --json file if it exists.
    """
    check_can_write([json], overwrite)
    rows, tenth = [], max(frames // 10, 1)
    with tempfile.TemporaryDirectory() as temporary:
        video = Path(temporary, "long.mp4")
        options = ["--bvh", Path(temporary, "long.bvh"), *(["--engine", engine] if engine else [])]
        write_long_video(video, frames + 100)  # so that it is still running when last measured
        with start_tracking("--input", video, *options) as process:
            assert process.stdout
            arrivals = []
            for count, _ in enumerate(process.stdout, 1):
                arrivals.append(time.perf_counter())
                if count % tenth == 0:
                    times, arrivals = 1000 * np.diff(arrivals), []
                    memory = get_resident_megabytes(process)
                    rows.append({"Frames": count, "MB": memory, **compute_percentiles(times)})
                    print_status(f"{count} frames, {memory:.0f} MB")
    if process.returncode:
        raise UserError(f"edge.run ended with status {process.returncode}.")
    print_table("Resident memory, and milliseconds from one line of output to the next.", rows)
    save_results({"soak": rows}, json)


if __name__ == "__main__":
    run_command(main)
