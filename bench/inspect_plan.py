"""python bench/inspect_plan.py"""

from collections import Counter

import numpy as np
from reporting import compute_percentiles, print_table
from runners import time_stages

from edge.cli.command import run_command
from edge.cli.options import OptionalDirectory
from edge.common.errors import UserError
from edge.engine.cuda import CudaEngine
from edge.engine.directory import REFERENCE_FILE, EngineDirectory
from edge.engine.loader import load_engine
from edge.engine.target import TargetName
from edge.engine.tensorrt import TensorRTBackend


def main(engine: OptionalDirectory = None, target: TargetName = "tensorrt") -> None:
    """Load an engine on the GPU, and show its drift, its latency and the types of its layers.

    Args:
        engine: An engine directory. By default the last build, or else the one in the package.
        target: Which TensorRT to use.
    """
    directory = EngineDirectory.open(engine)
    with load_engine(directory, target) as runner, np.load(directory.path / REFERENCE_FILE) as file:
        if not (isinstance(runner, CudaEngine) and isinstance(runner.network, TensorRTBackend)):
            raise UserError(f"The engine runs on {runner.description}, which has no plan.")
        views = file["views"]
        errors = np.linalg.norm(runner.infer({"view": views})["points"] - file["points"], axis=-1)
        stages = [("", lambda view: runner.submit({"view": view}).get_outputs())]
        summary = {
            "Drift from reference, mm": 1000 * float(errors.mean()),
            **compute_percentiles(time_stages(stages, list(views), 2)[""]),
            "CUDA graphs": runner.uses_graphs,
            "Mapped memory": runner.use_mapped_memory,
        }
        layers = runner.network.inspect_layers()
    print_table(f"{directory.describe()}, {runner.description}. View to outputs, in ms.", [summary])
    counts = Counter(
        (layer["LayerType"], _format_types(layer.get("Inputs", []))) for layer in layers
    )
    rows = [
        {"Layer": kind, "Inputs": types, "Count": n} for (kind, types), n in counts.most_common()
    ]
    print_table("Layers after fusion.", rows)


def _format_types(tensors: list[dict[str, str]]) -> str:
    return ", ".join(str(t.get("Format/Datatype") or t.get("Datatype")) for t in tensors)


if __name__ == "__main__":
    run_command(main)
