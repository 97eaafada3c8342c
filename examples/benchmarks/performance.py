"""Run the benchmarks of docs/performance.md, and write their tables on that page."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness import CPU_FEATURES, THREADS, main
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

FOLDER = Path(__file__).resolve().parent
PAGE = FOLDER.parents[1] / "docs" / "performance.md"
#: A section lies between the comments ``<!-- name -->`` and ``<!-- end -->``.
COMMANDS = {
    "many_rows": "encoders.py many-rows",
    "avx2": "encoders.py many-rows --job omp --job l1",
    "few_rows": "encoders.py few-rows",
    "codec": "pipelines.py codec",
    "budget": "pipelines.py budget",
    "steps": "pipelines.py steps",
    "first_use": "interfaces.py first-use",
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx,+sse4.2,+bmi,+bmi2",
}


def machine():
    widest = "with" if "+avx512f" in CPU_FEATURES else "without"
    kernels = {library.get("architecture") for library in threadpool_info()} - {None}
    names = "spams-bin", "dictlearn", "scikit-learn"
    cores = f"{THREADS} core{'s' * (THREADS > 1)}"
    return (
        f"Measured on {cores} (`{get_host_cpu_name()}`, {widest} AVX-512), with "
        f"OpenBLAS's {' and '.join(sorted(kernels))} kernels, beside\n"
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def measure(section):
    if section == "machine":
        return machine()
    if section == "avx2" and "+avx2" not in CPU_FEATURES:
        return "Not measured: this CPU has no AVX2."
    command = [sys.executable, *COMMANDS[section].split()]
    environment = os.environ | (AVX2 if section == "avx2" else {})
    return subprocess.check_output(command, cwd=FOLDER, env=environment, text=True)


def rewrite(section: list[str] | None = None):
    """Measure the sections of docs/performance.md, by default all, and rewrite them."""
    for name in section or ["machine", *COMMANDS]:
        print(figures := measure(name).strip(), end="\n\n", flush=True)
        pattern = f"(?s)(?<=<!-- {name} -->).*?(?=<!-- end -->)"
        before, after = re.split(pattern, PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(f"{before}\n\n{figures}\n\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main(__doc__, rewrite)
