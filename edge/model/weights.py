"""The weights file: one safetensors file whose metadata says how to use it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from edge import model
from edge.common.errors import UserError
from edge.common.files import ASSETS, atomic_write, compute_sha256, get_cache_directory
from edge.model.config import SPEC_SCHEMA
from edge.model.network import Network

FORMAT = "segdepth-edge weights"
VERSION = 1
SHIPPED_WEIGHTS = ASSETS / f"{model.DEFAULT_NAME}.safetensors"


@dataclass(frozen=True)
class Weights:
    name: str
    network: Network
    training_data: str | None  # None for random weights, which are only good for timing
    path: Path | None = None

    def describe(self) -> str:
        return f"{self.network.spec.architecture}, with " + (
            f"the weights in {self.path}" if self.path else "random weights"
        )


def save_weights(network: Network, path: Path, training_data: str, half: bool = False) -> None:
    """`half` stores convolution and linear kernels in FP16, which halves the file."""
    tensors = {
        name: (tensor.half() if half and tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    spec = SPEC_SCHEMA.to_record(network.spec)
    metadata = {"version": VERSION, "spec": spec, "training_data": training_data}
    with atomic_write(path) as temporary:
        save_file(tensors, temporary, {FORMAT: json.dumps(metadata)})
        temporary.chmod(0o644)


def load_weights(path: Path) -> Weights:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Set `weights` to a .safetensors file.")
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})[FORMAT])
            if metadata["version"] > VERSION:
                raise UserError(f"{path} is from a newer SegDepth Edge. Upgrade to open it.")
            network = model.create(SPEC_SCHEMA.from_record(metadata["spec"]))
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            return Weights(path.stem, network.eval(), metadata["training_data"], path)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise UserError(
            f"{path} is damaged or is not a SegDepth Edge weights file. "
            "Convert a PyTorch checkpoint with python -m edge.convert first."
        ) from None


def record_weights_location(path: Path) -> None:
    """An engine directory identifies its weights by hash. This lets the benchmark find them."""
    with atomic_write(get_cache_directory() / "weights" / compute_sha256(path)) as temporary:
        temporary.write_bytes(bytes(path.resolve()))


def find_weights(sha256: str | None) -> Path | None:
    pointer = get_cache_directory() / "weights" / str(sha256)
    recorded = [Path(os.fsdecode(pointer.read_bytes()))] if pointer.exists() else []
    paths = filter(Path.is_file, (*recorded, SHIPPED_WEIGHTS))
    return next((path for path in paths if compute_sha256(path) == sha256), None)


def choose_weights(name: str | None, path: Path | None) -> Weights:
    """Return the weights in `path`; else the shipped ones; else seeded random ones for `name`."""
    if path or name in (None, model.DEFAULT_NAME):
        return load_weights(path or SHIPPED_WEIGHTS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = model.create(str(name))
    return Weights(str(name), network.eval(), None)
