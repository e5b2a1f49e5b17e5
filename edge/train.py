"""python -m edge.train"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from edge.cli.command import run_command
from edge.cli.options import (
    OptionalBool,
    OptionalCount,
    OptionalDirectory,
    OptionalFile,
    OptionalName,
    Seed,
    with_metavar,
)
from edge.cli.terminal import console, print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write


def main(
    model: OptionalName = None,
    weights: OptionalFile = None,
    data: OptionalDirectory = None,
    out: OptionalDirectory = None,
    epochs: Annotated[float | None, with_metavar("COUNT")] = None,
    batch: OptionalCount = None,
    rate: Annotated[float | None, with_metavar("RATE")] = None,
    freeze: OptionalBool = None,
    grow: OptionalBool = None,
    imagenet: bool = True,
    width: Annotated[float, with_metavar("FRACTION")] = 1.0,
    size: Annotated[int | None, with_metavar("PIXELS")] = None,
    seed: Seed = 0,
    overwrite: bool = False,
    engine: OptionalDirectory = None,
) -> None:
    """Train a network. Repeat the command to resume; start it with torchrun for several GPUs.

    Args:
        model: The network to train: an image network, by default headset, or fusion.
        weights: Fine-tune these weights instead, at a fifth of the usual learning rate.
        data: A data set in xR-EgoPose's layout. Its ValSet, if any, selects the weights to keep. By
            default calibration/xr-egopose if it exists, or else data/rendered. For fusion, a set of
            sequences, by default data/sequences.
        out: The directory for weights, checkpoint and TensorBoard logs. By default runs/MODEL.
        epochs: Passes over the data. This and the next four have defaults for each network.
        batch: The batch size, over all processes.
        rate: The peak learning rate.
        freeze: Whether the early ImageNet layers are frozen, which is much faster.
        grow: Whether a CPU trains most steps on smaller views. By default not when fine-tuning.
        imagenet: Initialize the encoders from ImageNet weights, downloaded from Hugging Face.
        width: A fraction of the channels, for cheap experiments. It needs --no-imagenet.
        size: The view's side, a multiple of 32, for cheap experiments.
        seed: The same seed gives the same weights.
        overwrite: Replace the weights of a run that has no checkpoint to resume from.
        engine: For fusion, the engine whose errors it learns. By default that of edge.run.
    """
    import torch

    from edge.data.cache import CachedDataset
    from edge.data.reader import USER_DATA, find_split_directory
    from edge.model import DEFAULT_NAME, create, get_default_spec
    from edge.model.weights import load_weights
    from edge.training.distributed import join_process_group, run_local_leader_first
    from edge.training.loop import CHECKPOINT_FILE, Trainer, get_weights_path

    overrides: dict[str, Any] = {
        "epochs": epochs,
        "batch_size": batch,
        "learning_rate": rate,
        "freeze_early_layers": freeze,
        "progressive_resizing": grow,
    }
    overrides = {key: value for key, value in overrides.items() if value is not None}
    torch.manual_seed(seed)
    if model == "fusion":
        if weights or size or width != 1 or not imagenet or (freeze, grow) != (None, None):
            raise UserError("Options for image networks have no effect with --model fusion.")
        path = (out or Path("runs/fusion")) / "fusion.onnx"
        check_can_write([path], overwrite)
        _train_fusion(data or Path("data/sequences"), engine, overrides, path)
        return
    if engine:
        raise UserError("--engine has no effect without --model fusion.")
    if size is not None and (size % 32 or size < 64):
        raise UserError(f"--size is {size}; expected a multiple of 32, and at least 64.")
    if weights and (model or size or width != 1):
        raise UserError(
            "--weights sets the network, so --model, --size and --width have no effect."
        )
    if width != 1 and imagenet:
        raise UserError("ImageNet weights fit only --width 1. Add --no-imagenet.")

    data = data or (USER_DATA if USER_DATA.exists() else Path("data/rendered"))
    initial = load_weights(weights) if weights else None
    network = (
        initial.network if initial else create(get_default_spec(model or DEFAULT_NAME, width, size))
    )
    name, view, config = network.spec.architecture, network.spec.view, network.default_training
    if initial:
        config = replace(config, learning_rate=config.learning_rate / 5, progressive_resizing=False)
    elif not imagenet:
        config = replace(config, freeze_early_layers=False)
    config = replace(config, **overrides)
    out = out or Path("runs") / (f"{initial.name}-tuned" if initial else name)
    if weights and weights.resolve() == get_weights_path(out).resolve():
        raise UserError(f"This run would overwrite {weights}. Give another --out.")
    check_can_write([get_weights_path(out)], overwrite or (out / CHECKPOINT_FILE).exists())

    with join_process_group() as rank:
        console.quiet = rank > 0
        with run_local_leader_first():
            training = CachedDataset(find_split_directory(data, "train") or data, view)
            validation_root = find_split_directory(data, "val")
            validation = CachedDataset(validation_root, view) if validation_root else None
            if not initial:
                posed = training.records[training.records["posed"]]
                network.initialize_to_mean_pose(torch.from_numpy(posed["points"].mean(axis=0)))
                if imagenet:
                    network.load_imagenet()
        trainer = Trainer(network, config, training, out, seed)
        print_status(
            f"Network: {name}\nData: {len(training)} frames in {data}\nDevice: {trainer.device}"
        )
        history = f"{len(training)} frames of {data.resolve().name} for {config.epochs:g} epochs"
        trainer.resume()
        trainer.fit(validation, f"{initial.training_data}, then {history}" if initial else history)
        print_status(f"Wrote {get_weights_path(out)}")


def _train_fusion(data: Path, engine: Path | None, overrides: dict[str, Any], path: Path) -> None:
    from edge.compiler.export import export_fusion
    from edge.data.reader import find_split_directory
    from edge.data.sequences import load_sequences
    from edge.model.fusion import FusionNetwork
    from edge.tracking.tracker import Tracker
    from edge.training.fusion_batches import FusionBatches
    from edge.training.fusion_loop import DEFAULT_TRAINING, train_fusion

    config = replace(DEFAULT_TRAINING, **overrides)
    if not (config.epochs > 0 and config.batch_size > 0 and config.learning_rate > 0):
        raise UserError("--epochs, --batch and --rate must be above 0.")
    with Tracker(engine, rotate=0) as tracker:
        print_status(f"Network: fusion\nEngine: {tracker.engine_directory.describe()}")
        training = FusionBatches(
            load_sequences(find_split_directory(data, "train") or data, tracker)
        )
        root = find_split_directory(data, "val")
        validation = FusionBatches(load_sequences(root, tracker)) if root else None
    print_status(f"Data: {training.minutes:.0f} minutes in {data}")
    train_fusion(network := FusionNetwork(), training, validation, config)
    export_fusion(network, f"{training.minutes:.0f} minutes for {config.epochs:g} epochs", path)
    print_status(f"Wrote {path}")


if __name__ == "__main__":
    run_command(main, extra="train")
