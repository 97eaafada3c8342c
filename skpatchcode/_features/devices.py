"""Send a pooler's coding to a GPU."""

from copy import copy
from dataclasses import replace
from typing import Any

from .._solvers.gpu import find_gpu
from .batches import Pooler
from .fused import FusedPooler
from .steps import last_step, with_last_step


def check_runs_on(encoder: Any, device: str) -> None:
    """Require, unless the device is the CPU, that it exists and suits the encoder."""
    if device == "cpu":
        return
    last = last_step(encoder)
    if encoder is not None and "device" not in last.get_params():
        raise ValueError(
            f"device={device!r} needs an encoder that ends in SoftThresholdEncoder or "
            f"OMPEncoder; got {type(last).__name__}. Use one, or device='cpu'."
        )
    find_gpu(device)


def move_pooler(pooler: Any, device: str) -> Pooler:
    """Return a pooler that codes on the device, and leave the given one as it is."""
    if device == "cpu":
        return pooler
    if isinstance(pooler, FusedPooler):
        from .gpu import GpuPooler

        return GpuPooler(pooler, find_gpu(device))
    moved = copy(last_step(pooler.encoder)).set_params(device=device)
    return replace(pooler, encoder=with_last_step(pooler.encoder, moved))
