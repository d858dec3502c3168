"""Runs ResNet-50 and BERT on a built PyTorch and on the official wheel, in turns, in one run.

Both sides run this checkout's model-benchmark, with the same number of threads.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

MODELS = Path(__file__).resolve().parents[1] / "recipes/resnet-benchmark"
CASES = [(model, mode) for model in ("resnet50", "bert") for mode in ("train", "inference")]
SIZES = {"resnet50": "--batch 16 --image-size 224", "bert": "--batch 8 --length 128"}
SMALL_SIZES = {"resnet50": "--batch 2 --image-size 64", "bert": "--batch 1 --length 8"}
MOST_BUSY_CORES = 0.2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="a built stack with PyTorch and torchvision")
    parser.add_argument("python", type=Path, help="a Python that has the official wheels")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the set-up")
    parser.add_argument("--allow-busy", action="store_true", help="run although cores are in use")
    chosen = parser.parse_args()
    for path in (chosen.prefix / "activate", chosen.python):
        if not path.is_file():
            parser.error(f"{path} does not exist")
    if min(chosen.threads, chosen.runs, chosen.steps) < 1:
        parser.error("--threads, --runs and --steps must be at least 1")
    return chosen


def busy_cores() -> float:
    """How many of this process's cores others keep busy, over one second."""
    own = {f"cpu{number}" for number in os.sched_getaffinity(0)}

    def idle_seconds() -> float:
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        ticks = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in own)
        return ticks / os.sysconf("SC_CLK_TCK")

    before, started = idle_seconds(), time.monotonic()
    time.sleep(1)
    return len(own) - (idle_seconds() - before) / (time.monotonic() - started)


def busy_cores_once_settled() -> float:
    """The kernel may still be freeing the last run's memory, so this waits up to five seconds."""
    for _ in range(5):
        if (busy := busy_cores()) <= MOST_BUSY_CORES:
            break
    return busy


def measure(python: list[str], model: str, mode: str, chosen: argparse.Namespace) -> dict:
    sizes = (SMALL_SIZES if chosen.small else SIZES)[model]
    options = f"--model {model} --mode {mode} {sizes} --warm-up 1 --steps {chosen.steps} --json"
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(chosen.threads))
    env = os.environ | threads | {"PYTHONPATH": str(MODELS), "CUDA_VISIBLE_DEVICES": ""}
    argv = [*python, "-B", "-m", "model_benchmark", *options.split()]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(argv)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def summary(runs: list[dict]) -> str:
    seconds = [run["seconds_per_step"] for run in runs]
    return f"{statistics.median(seconds):.3f} ({min(seconds):.3f} to {max(seconds):.3f})"


def main() -> None:
    chosen = parse_arguments()
    ours = ["bash", "-c", 'source "$0/activate"; exec python3 "$@"', str(chosen.prefix.resolve())]
    sides = {"ours": ours, "wheel": [str(chosen.python)]}
    print(f"Median seconds a step, of {chosen.runs} runs with {chosen.threads} threads")
    for model, mode in CASES:
        runs: dict[str, list[dict]] = {side: [] for side in sides}
        most_busy = 0.0
        for number in range(chosen.runs):
            for side in sorted(sides, reverse=number % 2 == 1):  # Neither always goes first.
                most_busy = max(most_busy, busy_cores_once_settled())
                if most_busy > MOST_BUSY_CORES and not chosen.allow_busy:
                    sys.exit(f"{most_busy:.1f} cores are in use. Wait, or add --allow-busy.")
                runs[side].append(measure(sides[side], model, mode, chosen))
        medians = {s: statistics.median(r["seconds_per_step"] for r in runs[s]) for s in sides}
        caveat = ", ON BUSY CORES" if most_busy > MOST_BUSY_CORES else ""
        print(
            f"{model} {mode}: ours {summary(runs['ours'])}, wheel {summary(runs['wheel'])}; "
            f"ours is {medians['wheel'] / medians['ours']:.2f} times as fast{caveat}",
            flush=True,
        )
        # Not in training, where dropout draws other numbers with MKL than without.
        first, second = (runs[side][0]["results"][0] for side in sides)
        if mode == "inference" and not math.isclose(first, second, rel_tol=1e-3):
            sys.exit(f"{model} computes {first} on ours, and {second} on the wheel")


if __name__ == "__main__":
    main()
