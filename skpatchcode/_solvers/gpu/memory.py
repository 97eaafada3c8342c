"""Move arrays to and from the GPU, and size batches to its free memory."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

# Larger batches are no faster.
_MAX_BATCH_BYTES = 2**31
_locks: dict[torch.device, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Make the device current, and turn off the caller's ``torch.autocast``.

    One thread enters at a time, since each sizes its batches by the free memory.
    """
    index = device.index if device.type == "cuda" else -1
    full_precision = torch.autocast(device.type, enabled=False)
    with _locks[device], torch.cuda.device(index), full_precision:
        yield


def spare_bytes(device: torch.device) -> int:
    """Return the memory that a batch may take: a quarter of what is free, at most."""
    if device.type != "cuda":
        return _MAX_BATCH_BYTES
    free, _ = torch.cuda.mem_get_info(device)
    if free < 4 * _MAX_BATCH_BYTES:  # What PyTorch has cached is free as well.
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(free // 4, _MAX_BATCH_BYTES)


def batches(n_items: int, item_bytes: int, room: int) -> list[slice]:
    """Cut ``range(n_items)`` into batches of at most ``room`` bytes."""
    size = max(1, room // item_bytes)
    return [slice(at, min(at + size, n_items)) for at in range(0, n_items, size)]


def upload(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy an array to the device through pinned memory; return a tensor as it is."""
    if isinstance(array, torch.Tensor):
        return array
    dtype = getattr(torch, array.dtype.name)
    pinned = device.type == "cuda"
    staged = torch.empty(array.shape, dtype=dtype, device="cpu", pin_memory=pinned)
    np.copyto(staged.numpy(), array)
    return staged.to(device, non_blocking=True)


def like(rows: np.ndarray | torch.Tensor, *tensors: torch.Tensor) -> Sequence:
    """Return the tensors, converted to NumPy arrays if ``rows`` is a NumPy array."""
    return tensors if isinstance(rows, torch.Tensor) else download(*tensors)


def download(*tensors: torch.Tensor) -> list[np.ndarray]:
    """Copy tensors to pinned memory, which is scarce: do not keep the arrays."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]
