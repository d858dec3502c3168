"""Measures ResNet-50 on synthetic images. For several ranks, start it under mpiexec."""

from __future__ import annotations

import argparse
import json
import math
import time
from collections.abc import Callable

import torch
import torchvision
from torch.utils import mkldnn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=("train", "inference"), default="train")
    parser.add_argument("--batch", type=int, default=256, help="images per rank and step")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--warm-up", type=int, default=2, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--no-onednn", dest="onednn", action="store_false")
    parser.add_argument("--horovod", action="store_true", help="average gradients over the ranks")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if min(arguments.batch, arguments.steps, arguments.image_size) < 1:
        parser.error("--batch, --steps and --image-size must be at least 1")
    return arguments


def inference_step(model: torch.nn.Module, images: torch.Tensor, onednn: bool) -> Callable:
    model.eval()
    if onednn:  # In oneDNN's own layout throughout, which spares a reorder around each layer.
        model, images = mkldnn.to_mkldnn(model), images.to_mkldnn()

    @torch.no_grad()
    def step() -> float:
        scores = model(images)
        return float((scores.to_dense() if onednn else scores).mean())

    return step


def training_step(
    model: torch.nn.Module, images: torch.Tensor, onednn: bool, horovod: bool
) -> Callable:
    labels = torch.randint(1000, (len(images),))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    if horovod:
        import horovod.torch as hvd

        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
        hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    if onednn:
        images = images.to_mkldnn()
        model.avgpool.register_forward_pre_hook(lambda _, inputs: (inputs[0].to_dense(),))

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return float(loss)

    return step


def seconds_per_step(step: Callable, warm_up: int, steps: int) -> float:
    for _ in range(warm_up):
        step()
    started = time.perf_counter()
    results = [step() for _ in range(steps)]
    if not all(map(math.isfinite, results)):
        raise SystemExit(f"the model's results are not finite: {results}")
    return (time.perf_counter() - started) / steps


def main() -> None:
    chosen, rank, ranks = parse_arguments(), 0, 1
    if chosen.horovod:
        import horovod.torch as hvd

        hvd.init()
        rank, ranks = hvd.rank(), hvd.size()
    torch.manual_seed(rank)
    torch.backends.mkldnn.enabled = chosen.onednn
    model = torchvision.models.resnet50()
    images = torch.randn(chosen.batch, 3, chosen.image_size, chosen.image_size)
    if chosen.mode == "train":
        step = training_step(model, images, chosen.onednn, chosen.horovod)
    else:
        step = inference_step(model, images, chosen.onednn)
    seconds = seconds_per_step(step, chosen.warm_up, chosen.steps)
    if chosen.horovod:
        seconds = float(hvd.allreduce(torch.tensor(seconds)))
    if rank:
        return
    threads, rate = torch.get_num_threads(), ranks * chosen.batch / seconds
    if chosen.json:
        measured = {"ranks": ranks, "threads": threads, "images_per_second": rate}
        print(json.dumps({"format": 1, **vars(chosen), **measured, "seconds_per_step": seconds}))
    else:
        print(
            f"ResNet-50 {chosen.mode}, {'oneDNN' if chosen.onednn else 'without oneDNN'}, "
            f"{ranks} x {threads} threads, batch {chosen.batch}: "
            f"{rate:.1f} images/s, {seconds:.2f} s/step"
        )


if __name__ == "__main__":
    main()
