"""The GPU path. Only this file can be imported without PyTorch and Triton."""

import os
import re
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..._core.errors import ParameterError

if TYPE_CHECKING:
    import torch

_USE_CPU = "or code on the CPU with set_params(device='cpu')."


def check_device(device: object) -> None:
    """Require the name of a device. Whether it exists is checked when it is used."""
    if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise ParameterError(
            "{device} must be 'cpu', 'cuda' or a name like 'cuda:1'; got {!r}.", device
        )


def is_interpreted() -> bool:
    """Tell whether Triton interprets kernels, with the CPU standing in for the GPU."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def is_gpu_tensor(X: Any) -> bool:
    """Tell whether ``X`` is a CUDA tensor, without importing PyTorch."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(X, torch.Tensor)
    return is_tensor and (X.is_cuda or is_interpreted())


def on_host(X: Any) -> Any:
    """Return a CUDA tensor as a NumPy or SciPy array, and anything else as it is."""
    if not is_gpu_tensor(X):
        return X
    from .tensors import to_host

    return to_host(X)


def find_gpu(name: str) -> "torch.device":
    """Return the ``torch.device`` of this name, or say what is missing."""
    if missing := [module for module in ("torch", "triton") if not find_spec(module)]:
        raise ImportError(
            f"device={name!r} needs {' and '.join(missing)}. Install skpatchcode's gpu "
            f"extra (pip install '.[gpu]' in its folder), {_USE_CPU}"
        )
    import torch

    if is_interpreted():
        return torch.device("cpu")
    count, (_, _, index) = torch.cuda.device_count(), name.partition(":")
    if int(index or 0) >= count:
        raise RuntimeError(
            f"device={name!r} was not found: PyTorch {torch.__version__} sees {count} "
            f"CUDA GPUs. Check the NVIDIA driver and PyTorch's build, {_USE_CPU}"
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
