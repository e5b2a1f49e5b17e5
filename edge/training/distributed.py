"""Coordination with the other processes that torchrun started, if any."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed


@contextmanager
def join_process_group() -> Iterator[int]:
    """Yield this process's rank, which is 0 without torchrun."""
    if "RANK" not in os.environ:
        yield 0
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # The others wait while the first caches the data, which for xR-EgoPose takes hours.
    distributed.init_process_group(timeout=timedelta(days=1))
    yield distributed.get_rank()
    distributed.barrier()
    distributed.destroy_process_group()


@contextmanager
def run_local_leader_first() -> Iterator[None]:
    """Let one process on each machine fill the caches before the others read them."""
    is_leader = os.environ.get("LOCAL_RANK", "0") == "0"
    if distributed.is_initialized() and not is_leader:
        distributed.barrier()
    yield
    if distributed.is_initialized() and is_leader:
        distributed.barrier()
