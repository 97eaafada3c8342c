"""The one place from which Triton kernels are launched."""

from typing import Any


def launch(kernel: Any, n_programs: int, *args: object, **options: object) -> None:
    """Run a kernel. It may fuse multiplications with additions, as the CPU's do."""
    kernel[(n_programs,)](*args, **options, enable_fp_fusion=True)
