"""Asks the stack's framework for the GPUs, and for a product in half precision."""

from __future__ import annotations

import glob
import importlib.util
import json
import time
from collections.abc import Callable

SIDE = 2049  # A sum of this many ones is exact in FP32. FP16 rounds it to 2048.


def with_torch() -> tuple[list[str], Callable]:
    import torch

    def square(kind: str, side: int) -> tuple[float, str]:
        ones = torch.ones(side, side, dtype=getattr(torch, kind), device="cuda")
        result = ones @ ones
        return float(result[0, 0]), str(result.dtype)

    return [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())], square


def with_tensorflow() -> tuple[list[str], Callable]:
    import tensorflow as tf

    def square(kind: str, side: int) -> tuple[float, str]:
        with tf.device("/GPU:0"):
            ones = tf.ones((side, side), kind)
            result = ones @ ones
        return float(result[0, 0]), result.dtype.name

    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [each.get("device_name", "a GPU") for each in details], square


def seconds(square: Callable, kind: str) -> float:
    times = []
    for _ in range(4):
        started = time.perf_counter()
        square(kind, 8192)
        times.append(time.perf_counter() - started)
    return min(times)


def measure() -> dict[str, object]:
    devices = sorted([*glob.glob("/dev/nvidia[0-9]*"), *glob.glob("/dev/kfd")])
    frameworks = {"torch": with_torch, "tensorflow": with_tensorflow}
    ask = next((ask for name, ask in frameworks.items() if importlib.util.find_spec(name)), None)
    if not (devices and ask):
        return {"gpu_devices": []}
    names, square = ask()
    if not names:
        return {"gpu_devices": devices, "gpus": []}
    value, kind = square("float16", SIDE)
    return {
        "gpu_devices": devices,
        "gpus": names,
        "gpu_half_type": kind,
        "gpu_rounds_to_half": value == SIDE - 1,
        "gpu_half_speed": round(seconds(square, "float32") / seconds(square, "float16"), 2),
    }


print(json.dumps(measure()))
