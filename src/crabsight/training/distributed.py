"""Distributed data parallel (DDP) training under torchrun. Every function also works in a lone process.

Each process draws its own batches, and DDP averages the gradients. Only the main process keeps time, validates, logs
and writes, so the others need no access to the run's folder.
"""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch import distributed as dist

from crabsight.core.errors import CrabsightError, log

_SMALLEST_BATCH = 4  # for each process, because batch norm sees only its own


def world_size() -> int:
    return dist.get_world_size() if _is_initialised() else 1


def rank() -> int:
    return dist.get_rank() if _is_initialised() else 0


def is_main_process() -> bool:
    return rank() == 0


@contextmanager
def process_group() -> Iterator[None]:
    """Meet the other processes that torchrun started, if it did."""
    if not _is_launched():
        yield
        return
    if sys.platform == "linux" and os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # on one host, nothing need listen to the network
    if torch.cuda.is_available():
        if (card := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise CrabsightError("There are more processes than GPUs. Start torchrun with --nproc-per-node gpu.")
        torch.cuda.set_device(card)
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    level = log.level
    log.setLevel(level if is_main_process() else logging.ERROR)
    # torchrun stops the others with SIGTERM when one fails. They must unwind, to remove their decoded photos.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        log.setLevel(level)
        dist.destroy_process_group()


def require_single_process(command: str) -> None:
    if _is_launched():
        raise CrabsightError(f"`crabsight {command}` runs as one process. Start it without torchrun.")


def local_batch_size(batch_size: int) -> int:
    """This process's part of a step's batch."""
    return max(-(-batch_size // world_size()), min(batch_size, _SMALLEST_BATCH))


def wrap_ddp(network: nn.Module) -> nn.Module:
    """A view of `network` whose gradients are the mean over all processes."""
    return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if world_size() > 1 else network


def all_reduce_mean(values: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(values)
    return values / world_size()


def broadcast(data: bytes) -> bytes:
    """The `data` that the main process gave. Bytes, because PyTorch would pickle anything else."""
    if world_size() == 1:
        return data
    dist.broadcast(length := torch.tensor(len(data)), 0)
    buffer = bytearray(data if is_main_process() else int(length))
    if buffer:
        dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer)


def _is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def _is_initialised() -> bool:
    return dist.is_available() and dist.is_initialized()
