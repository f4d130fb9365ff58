"""The processes that train one network together under torchrun. A process on its own is a team of one.

All learn from views of their own, and DDP averages their gradients. Only the leader keeps time, validates, speaks
and writes, so the others need no access to the run's folder.
"""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn

from crabsight.core.errors import CrabsightError, log

_SMALLEST_BATCH = 4  # for each process, because batch norm sees only its own


def size() -> int:
    return distributed.get_world_size() if _is_joined() else 1


def rank() -> int:
    return distributed.get_rank() if _is_joined() else 0


def leads() -> bool:
    return rank() == 0


@contextmanager
def joined() -> Iterator[None]:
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
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    level = log.level
    log.setLevel(level if leads() else logging.ERROR)
    # torchrun stops the others with SIGTERM when one fails. They must unwind, to remove their decoded photos.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        log.setLevel(level)
        distributed.destroy_process_group()


def refuse_company(command: str) -> None:
    if _is_launched():
        raise CrabsightError(f"`crabsight {command}` runs as one process. Start it without torchrun.")


def own_batch_size(batch_size: int) -> int:
    """This process's part of a step's batch."""
    return max(-(-batch_size // size()), min(batch_size, _SMALLEST_BATCH))


def in_step(network: nn.Module) -> nn.Module:
    """A view of `network` whose gradients are the team's mean."""
    return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True) if size() > 1 else network


def mean(values: Tensor) -> Tensor:
    if size() > 1:
        distributed.all_reduce(values)
    return values / size()


def leaders(data: bytes) -> bytes:
    """The `data` that the leader gave. Bytes, because PyTorch would pickle anything else."""
    if size() == 1:
        return data
    distributed.broadcast(length := torch.tensor(len(data)), 0)
    buffer = bytearray(data if leads() else int(length))
    if buffer:
        distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer)


def _is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
