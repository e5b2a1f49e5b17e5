"""The training loop: mixed precision, checkpoints, TensorBoard logs, and one process or several."""

import logging
import os
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from edge.common.errors import UserError
from edge.common.files import atomic_write
from edge.common.progress import report_progress
from edge.data.cache import CachedDataset
from edge.evaluation.metrics import compute_mpjpe
from edge.evaluation.reference import get_torch_device, run_reference
from edge.model import weights
from edge.model.config import SPEC_SCHEMA, TRAINING_SCHEMA, TrainingConfig
from edge.model.network import Network, Tensors
from edge.training.batches import BatchDataset, prepare_images
from edge.training.device import enable_mixed_precision, try_copy_to_device
from edge.training.muon import Muon

logger = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.pt"
CHECKPOINT_SECONDS = 60
LOSS_LOG_INTERVAL = 10  # steps. Reading a loss makes the CPU wait for the GPU.
VALIDATION_COUNT = 12
VALIDATION_FRAMES = 600


class Trainer:
    def __init__(
        self,
        network: Network,
        config: TrainingConfig,
        data: CachedDataset,
        output_directory: Path,
        seed: int,
    ):
        self.network, self.config, self.output_directory, self.seed = (
            network,
            config,
            output_directory,
            seed,
        )
        self.device = get_torch_device()
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        is_distributed = distributed.is_initialized()
        self.rank = distributed.get_rank() if is_distributed else 0
        world_size = distributed.get_world_size() if is_distributed else 1
        if config.batch_size < 2 * world_size:
            raise UserError(
                f"Batch norm needs two frames a process. Set `batch` to {2 * world_size}."
            )
        self._device_planes = try_copy_to_device(self.device, data.planes)
        self.batches = BatchDataset(
            data, config, seed, self.rank, world_size, self._device_planes is not None
        )
        self.step, self.best_error = 0, float("inf")

        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen = network.get_early_layers() if config.freeze_early_layers else []
        for layer in self._frozen:
            layer.requires_grad_(False)
        self._optimizers = create_optimizers(network, config)
        self._model = nn.parallel.DistributedDataParallel(network) if is_distributed else network
        self._settings = [
            SPEC_SCHEMA.to_record(network.spec),
            TRAINING_SCHEMA.to_record(config),
            seed,
            len(data),
        ]

    def resume(self) -> None:
        path = self.output_directory / CHECKPOINT_FILE
        if not path.exists():
            return
        state = torch.load(path, self.device, weights_only=True)
        if state["settings"] != self._settings:
            raise UserError(
                f"{self.output_directory} holds a run with other options or data. "
                "Repeat its options to resume it, or set `out` to another directory."
            )
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.step, self.best_error = state["step"], state["best"]
        logger.info(f"Resuming at step {self.step} of {len(self.batches)}")

    def fit(self, validation: CachedDataset | None, training_data: str) -> None:
        """Train to the end, leaving the weights with the lowest error on `validation`."""
        total = len(self.batches)
        workers = 0 if self.device.type == "cpu" else min(8, (os.cpu_count() or 1) - 1)
        loader = DataLoader(
            self.batches,
            None,
            sampler=range(self.step, total),
            num_workers=workers,
            pin_memory=workers > 0,
        )
        writer = (
            SummaryWriter(str(self.output_directory), purge_step=self.step)
            if self.rank == 0
            else None
        )
        checkpoint_time = time.monotonic()
        for batch in report_progress(loader, "Training", total - self.step):
            terms = self._run_step(batch)
            self.step += 1
            if not writer:
                continue
            if self.step % LOSS_LOG_INTERVAL == 1:
                for name, value in terms.items():
                    writer.add_scalar(f"loss/{name}", value.item(), self.step)
            is_validated = self.step == total or self.step % max(total // VALIDATION_COUNT, 20) == 0
            if is_validated:
                self._save_if_best(validation, training_data, writer)
            # A checkpoint follows each validation, so that `best_error` matches the weights file.
            if is_validated or time.monotonic() - checkpoint_time > CHECKPOINT_SECONDS:
                self._save_checkpoint()
                checkpoint_time = time.monotonic()
        if writer:
            writer.close()

    def _run_step(self, batch: Tensors) -> Tensors:
        torch.manual_seed(hash((self.seed, self.step, self.rank)))  # for augmentation and dropout
        self.network.train()
        for layer in self._frozen:
            layer.eval()
        progress, side = self.step / len(self.batches), self.network.spec.view.size[0]
        if self.device.type == "cpu":  # on a GPU, smaller views save no time
            side = self.config.get_view_side(progress, side)
        batch = {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}
        if self._device_planes is not None:
            batch["planes"] = self._device_planes[batch["rows"]]
        batch = prepare_images(batch, side)
        with enable_mixed_precision(self.device):
            outputs = self._model(batch["view"])
        terms = self.network.compute_losses(
            {name: value.float() for name, value in outputs.items()}, batch
        )
        self.network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        if self.config.optimizer == "muon":
            nn.utils.clip_grad_norm_(self.network.parameters(), 10)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self.config.get_learning_rate(progress)
            optimizer.step()
        return terms

    def _save_if_best(
        self, data: CachedDataset | None, training_data: str, writer: SummaryWriter
    ) -> None:
        line = f"Step {self.step} of {len(self.batches)}"
        error = self.best_error
        if data:
            posed = data.records[data.records["posed"]]
            records = posed[:: -(-len(posed) // VALIDATION_FRAMES)]
            points = run_reference(self.network.eval(), data.get_views(records))["points"]
            error = compute_mpjpe(points, records["points"])
            writer.add_scalar("validation/mpjpe_mm", error, self.step)
            line += f": validation MPJPE {error:.1f} mm"
        logger.info(line)
        if error <= self.best_error:
            self.best_error = error
            half = self.network.stores_half_precision
            weights.save_weights(
                self.network, get_weights_path(self.output_directory), training_data, half
            )

    def _save_checkpoint(self) -> None:
        state = {
            "settings": self._settings,
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "step": self.step,
            "best": self.best_error,
        }
        with atomic_write(self.output_directory / CHECKPOINT_FILE) as temporary:
            torch.save(state, temporary)


def get_weights_path(run: Path) -> Path:
    return run / f"{run.resolve().name}.safetensors"


def create_optimizers(network: nn.Module, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if config.optimizer == "adam":
        return [torch.optim.Adam(trainable, fused=True)]
    # Muon suits hidden kernels. Output layers, biases and norms stay with Adam.
    hidden = {p for p in trainable if p.ndim > 1 and len(p) % 8 == 0}
    return [
        Muon(p for p in trainable if p in hidden),
        torch.optim.Adam([p for p in trainable if p not in hidden], betas=(0.9, 0.98), fused=True),
    ]
