"""Counts the instructions of five operators, in a PyTorch for the A64FX and in the official wheel.

This is a count under emulation, and not a time: on a real A64FX some instructions cost far more
than others, and memory is often the limit. Both sides run on the prefix's Python, with one thread.

To get the wheel:
    uv pip install --no-deps --target WHEEL --python-version 3.13 \\
        --python-platform aarch64-manylinux_2_28 torch==2.6.0
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

OPERATORS = {
    "add": "x + y",
    "GELU": "functional.gelu(x)",
    "softmax": "x.softmax(-1)",
    "layer norm": "functional.layer_norm(x, weight.shape, weight, bias)",
    "sum": "x.sum()",
}
TARGET = 0.5

# The plugin reports at each getppid(). The first run of an operator sets up what later ones reuse.
PROGRAM = """
import os, sys, torch
from torch.nn import functional

rows, columns = map(int, sys.argv[1:3])
torch.manual_seed(0)
x, y = torch.randn(2, rows, columns)
weight, bias = torch.randn(2, columns)
print("torch", torch.__file__, torch.backends.cpu.get_cpu_capability(), flush=True)
for expression in sys.argv[3:]:
    code = compile(expression, "operator", "eval")
    eval(code)
    print("operator", flush=True)
    os.getppid()
    result = eval(code)
    os.getppid()
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", type=Path, help="pytorch2-debian, built with a64fx-portable")
    parser.add_argument("wheel", type=Path, help="a folder that holds the official aarch64 torch")
    parser.add_argument(
        "qemu", type=Path, help="that profile's STATE/toolchains/*/bin/qemu-aarch64"
    )
    parser.add_argument("--shape", type=int, nargs=2, default=(512, 768), metavar="N")
    chosen = parser.parse_args()
    for path in (chosen.prefix / "bin/python3", chosen.wheel / "torch", chosen.qemu):
        if not path.exists():
            parser.error(f"{path} does not exist")
    return chosen


def count(chosen: argparse.Namespace, plugin: Path, packages: Path | None) -> list[int]:
    """Return each operator's instructions. `packages` comes before the prefix's own."""
    emulator = [str(chosen.qemu), "-cpu", "a64fx", "-plugin", str(plugin)]
    arguments = [*map(str, chosen.shape), *OPERATORS.values()]
    env = {"PATH": os.defpath, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [*emulator, str(chosen.prefix / "bin/python3"), "-B", "-c", PROGRAM, *arguments],
        env=env | ({"PYTHONPATH": str(packages)} if packages else {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"The emulated Python failed:\n{done.stderr[-2000:]}")
    start, *reports = done.stdout.split("operator\n")
    print(start.splitlines()[-1], flush=True)
    counts = []
    for report in reports:
        before, after = (int(line.removeprefix("executed ")) for line in report.splitlines())
        counts.append(after - before)
    return counts


def main() -> None:
    chosen = parse_arguments()
    with TemporaryDirectory() as folder:
        plugin, source = Path(folder, "instructions.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", plugin, source], check=True)
        ours, wheels = count(chosen, plugin, None), count(chosen, plugin, chosen.wheel)
    print("Instructions under emulation, for {} by {} floats".format(*chosen.shape))
    ratios = []
    for name, own, wheel in zip(OPERATORS, ours, wheels, strict=True):
        ratios.append(own / wheel)
        print(f"{name:10}  ours {own:11,}  wheel {wheel:11,}  ratio {ratios[-1]:.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, target {TARGET}")


if __name__ == "__main__":
    main()
