#!/usr/bin/env python3
"""Time what the papers' modules cost on the CPU, in Espalier and in PyTorch, and print two Markdown tables.

The first has each variant's time over plain YOLOv5s's, at one size. The second has zanthoxylum.cfg's two DCNv2 layers,
with their offset convolutions, beside torchvision's, which has only float32. Everything takes turns, round after round,
and the fastest time of each counts, since other work on the machine can only add to a time.
"""

import argparse
import os
import re
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import espalier_parser, positive, print_heading, print_row, result
from offline import go_offline

go_offline()

import torch  # noqa: E402
import yolov5  # noqa: E402
from torch import Tensor, nn  # noqa: E402
from torch_blocks import Deformable, splice  # noqa: E402
from yolov5.models.yolo import DetectionModel  # noqa: E402

PLAIN, VARIANTS, MODES = "yolov5s", ("orchard", "zanthoxylum"), ("train", "infer")
DEFORMABLE_INPUTS = ((128, 8), (256, 16))  # channels and stride


def batch_for(args: argparse.Namespace, mode: str) -> int:
    return int(args.batch) if mode == "train" else 1


def bench(args: argparse.Namespace, cfg: str, mode: str, *options: str) -> Any:
    command = [args.espalier, "bench", cfg, "--mode", mode, "--size", args.size]
    command += ["--batch", batch_for(args, mode), "--steps", 3 if mode == "train" else 20, "--classes", 2]
    command += ["--device", "cpu", "--threads", args.threads, *options]
    return result(*command)


def our_network(args: argparse.Namespace, cfg: str, mode: str) -> float:
    return float(bench(args, cfg, mode)["fastest_ms"])


def our_layers(args: argparse.Namespace, mode: str, *options: str) -> float:
    calls = bench(args, "zanthoxylum", mode, "--profile", *options)["calls"]
    return float(sum(call["ms"] for call in calls if re.match(r"reduce\d+\.conv", call["name"])))


def time_module(module: Any, x: Tensor, mode: str) -> float:
    """Forward, and in training backward too, after a first run that is not timed."""
    module.train(mode == "train")
    for _ in range(2):
        start = time.perf_counter()
        with torch.set_grad_enabled(mode == "train"):
            outputs = module(x)
        if mode == "train":
            torch.stack([y.sum() for y in (outputs if isinstance(outputs, list) else [outputs])]).sum().backward()
    return 1e3 * (time.perf_counter() - start)


def their_network(args: argparse.Namespace, cfg: str, mode: str) -> float:
    network = splice(DetectionModel(str(Path(yolov5.__file__).parent / "models/yolov5s.yaml"), nc=2), cfg)
    return time_module(network, torch.rand(batch_for(args, mode), 3, args.size, args.size), mode)


def their_layers(args: argparse.Namespace, mode: str) -> float:
    total = 0.0
    for channels, stride in DEFORMABLE_INPUTS:
        layer = Deformable(nn.Conv2d(channels, channels, 3, 2, 1))
        nn.init.zeros_(layer.offset.weight)  # as in Espalier's untrained model
        x = torch.rand(batch_for(args, mode), channels, args.size // stride, args.size // stride, requires_grad=True)
        total += time_module(layer, x, mode)
    return total


def measure(args: argparse.Namespace) -> dict[tuple[str, str, str], float]:
    jobs: dict[tuple[str, str, str], partial[float]] = {}
    for mode in MODES:
        for runner, function in (("ours", our_network), ("theirs", their_network)):
            jobs |= {(runner, cfg, mode): partial(function, args, cfg, mode) for cfg in (PLAIN, *VARIANTS)}
        jobs["ours", "layers", mode] = partial(our_layers, args, mode)
        jobs["float32", "layers", mode] = partial(our_layers, args, mode, "--precision", "f32")
        jobs["theirs", "layers", mode] = partial(their_layers, args, mode)
    times = dict.fromkeys(jobs, float("inf"))
    for turn in range(args.rounds):
        print(f"round {turn + 1} of {args.rounds}", file=sys.stderr)
        times = {key: min(times[key], job()) for key, job in jobs.items()}
    return times


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument("--size", type=positive, default=640, help="default: 640")
    parser.add_argument("--batch", type=positive, default=4, help="in training (default: 4); inference takes 1")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    times = measure(args)
    print_heading("Time over YOLOv5s's", "Mode", "Espalier", "PyTorch")
    for cfg in VARIANTS:
        for mode in MODES:
            ours, theirs = (times[runner, cfg, mode] / times[runner, PLAIN, mode] for runner in ("ours", "theirs"))
            print_row(f"{cfg}.cfg", mode, f"{ours:.3f}", f"{theirs:.3f}")
    print_heading("DCNv2 layers", "torchvision, ms", "Espalier in float32", "At its default precision")
    for mode in MODES:
        theirs, *both = (times[runner, "layers", mode] for runner in ("theirs", "float32", "ours"))
        print_row(mode, f"{theirs:.1f}", *(f"{ms:.1f} ({theirs / ms:.1f}x)" for ms in both))


if __name__ == "__main__":
    main()
