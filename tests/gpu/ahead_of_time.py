"""Compile recorded Triton launches for a GPU that need not be there.

This runs in a process of its own, because Triton decides when it is imported whether
it interprets kernels or compiles them.
"""

import pickle
import re
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace


def compile_launches(path, capability):
    """Print the name of each Triton function that went into a binary."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    for module, name, args, options in pickle.loads(Path(path).read_bytes()):
        kernel = getattr(import_module(module), name)
        # This specialises and compiles as a launch does, and then runs nothing.
        compiled = kernel.warmup(*args, grid=(1,), **options)
        assert compiled.asm["cubin"]
        assert f".target sm_{capability}" in compiled.asm["ptx"]
        assert compiled.metadata.enable_fp_fusion, name
        helpers = re.findall(r'tt\.call @"?([\w.]+?)__', compiled.asm["source"])
        print(f"{module}.{name}", *helpers)


if __name__ == "__main__":
    compile_launches(sys.argv[1], int(sys.argv[2]))
