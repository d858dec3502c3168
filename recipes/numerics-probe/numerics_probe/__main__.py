from __future__ import annotations

import importlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import warnings

from numerics_probe import _kernels

HEAVY_PACKAGES = ("numpy", "scipy.linalg", "torch")
LOADS_AND_TELLS = (
    "import ctypes, sys; from numerics_probe import _kernels; "
    "ctypes.CDLL(sys.argv[1], 1); sys.exit(42 * _kernels.flushes())"
)
CONVOLVES = "import torch; torch.conv2d(torch.ones(2, 16, 32, 32), torch.ones(16, 16, 3, 3))"


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package.partition(".")[0]) is not None


def loaded(pattern: str) -> list[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line[line.index("/") :].rstrip("\n") for line in maps if "/" in line}
    return sorted(path for path in paths if re.match(pattern, os.path.basename(path)))


def turns_flushing_on(library: str) -> bool:
    argv = [sys.executable, "-c", LOADS_AND_TELLS, library]
    return subprocess.run(argv, capture_output=True).returncode == 42


def onednn_instruction_set() -> str | None:
    if not is_installed("torch"):
        return None
    env = {**os.environ, "DNNL_VERBOSE": "1"}
    done = subprocess.run([sys.executable, "-c", CONVOLVES], env=env, capture_output=True)
    found = re.search(r"cpu,isa:(.*)", done.stdout.decode(errors="replace"))
    return found[1].strip() if found else None


def measure() -> dict[str, object]:
    flushed_at_start = _kernels.flushes()
    warnings.simplefilter("ignore")  # NumPy remarks on flushed denormals.
    for package in filter(is_installed, HEAVY_PACKAGES):
        importlib.import_module(package)
    was_switched = _kernels.flushes() and not flushed_at_start
    suspects = loaded(r".*\.so") if was_switched else []
    flushing, threads = _kernels.threads_that_flush()
    cost, cost_unflushed = _kernels.denormal_costs()
    is_native, half_speed = _kernels.half_precision() or (None, None)
    return {
        "flushes_in_main_thread": _kernels.flushes(),
        "flushes_in_openmp_threads": flushing == threads if threads else None,
        "flushing_libraries": list(filter(turns_flushing_on, suspects)),
        "denormal_cost": round(cost, 2),
        "denormal_cost_unflushed": round(cost_unflushed, 2),
        "detects_nan": _kernels.is_nan(float("nan")) and not _kernels.is_nan(1.0),
        "vector_bits": _kernels.vector_bits(),
        "fp16_native": is_native,
        "fp16_speed": half_speed and round(half_speed, 3),
        "blas": loaded(r"lib(\w*blas|fjlapack|mkl_rt|blis|armpl)"),
        "onednn_isa": onednn_instruction_set(),
        "openmp_runtimes": loaded(r"lib(gomp|omp|iomp5|fjomp)[.-]"),
    }


print(json.dumps(measure()))
