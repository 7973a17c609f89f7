#!/usr/bin/env python3
"""Check and time the CUDA back end, beside PyTorch, and print the tables of docs/gpu.md.

It needs torch, the yolov5 package and compute-sanitizer. The exit status is 1 if any check fails.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import ROOT, espalier_parser, print_heading, print_row, result, run
from yolo_copy import write_yolo_copy

EPOCH_IMAGES = 2400  # rendered; a fifth are held out


def peer(script: Path, *words: object) -> Any:
    return json.loads(run(sys.executable, script, *words).splitlines()[-1])


def check_kernels(args: argparse.Namespace) -> None:
    print_heading("Check", "Result")
    selftest = [args.espalier, "selftest", "--device", "cuda"]
    for precision in args.precisions:
        print_row(f"selftest, {precision}", run(*selftest, "--precision", precision).splitlines()[-1])
    # The race checker itself faults on the libraries' convolutions, and takes minutes over detection's large blocks.
    races = [
        ("racecheck", ["--only", kind]) for kind in ("batchnorm", "loss:", "distill:", "reduce:", "sample", "depthwise")
    ]
    for tool, cases in [("memcheck", []), *races]:
        output = run("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *selftest, *cases)
        print_row(" ".join(["compute-sanitizer", tool, *cases]), output.splitlines()[-1].strip("= "))


def train_bccd(args: argparse.Namespace, folder: Path) -> None:
    print_heading("BCCD, 60 epochs", "mAP50 / mAP50-95 on test", "Seconds")
    for seed in (0, 1):
        start, out = time.perf_counter(), folder / f"bccd-{seed}"
        options = ["--weights", args.weights, "--size", 320, "--epochs", 60, "--seed", seed, "--device", "cuda"]
        run(args.espalier, "train", "yolov5n", args.bccd, *options, "--out", out)
        seconds = time.perf_counter() - start
        scores = result(args.espalier, "eval", out / "best.safetensors", args.bccd, "--split", "test")
        print_row(f"seed {seed}", f"{scores['map50']:.3f} / {scores['map50_95']:.3f}", f"{seconds:.1f}")


def bench(args: argparse.Namespace, *options: object) -> Any:
    model = ["yolov5s", "--classes", 2, "--size", 640]
    return result(args.espalier, "bench", *model, "--device", "cuda", *options)


def time_steps(args: argparse.Namespace) -> None:
    for batch, setups in ((64, ["stock", "tuned", "tuned --compile"]), (4, ["stock", "tuned"])):
        ours = bench(args, "--mode", "train", "--batch", batch)["images_per_second"]
        for setup in setups:
            options = ["--device", "cuda", "--batch", batch, "--steps", 30, "--setup", *setup.split()]
            theirs = peer(args.yardstick, *options)["images_per_second"]
            print_row(f"step, batch {batch}", f"{ours:.0f}", f"`{setup}`", f"{theirs:.0f}", f"{ours / theirs:.1f}")


def time_epochs(args: argparse.Namespace, folder: Path) -> None:
    run(args.espalier, "synth", folder / "orchard", "--count", EPOCH_IMAGES)
    images = result(args.espalier, "check", folder / "orchard")["images"]
    images = [image | {"split": "train" if index % 5 else "val"} for index, image in enumerate(images)]
    count, data = sum(image["split"] == "train" for image in images), write_yolo_copy(images, folder / "yolo")
    options = ["--size", 640, "--batch", 64, "--epochs", 4]
    run(args.espalier, "train", "yolov5s", data, *options, "--device", "cuda", "--out", folder / "epoch")
    with (folder / "epoch/log.csv").open() as log:
        ours = statistics.median(float(line["images_per_second"]) for line in list(csv.DictReader(log))[1:])
    theirs = count / peer(ROOT / "scripts/time_yolov5_epoch.py", data, *options)["epoch_seconds"]
    print_row(
        f"epoch of {count} JPEG files, batch 64", f"{ours:.0f}", "`yolov5`", f"{theirs:.0f}", f"{ours / theirs:.1f}"
    )


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("--bccd", type=Path, required=True, help="the BCCD data set")
    parser.add_argument("--weights", type=Path, required=True, help="yolov5n.pt of release v7.0")
    parser.add_argument("--yardstick", type=Path, required=True, help="the PyTorch script; see docs/performance.md")
    parser.add_argument("--precisions", nargs="+", default=["bf16", "f16", "f32"], help="Turing has no bf16")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check_kernels(args)
        train_bccd(args, Path(folder))
        print(f"\nYOLOv5s, 640, batch 1, with NMS: {bench(args, '--mode', 'infer')['median_ms']:.2f} ms")
        print_heading("YOLOv5s at 640", "Images a second", "Peer", "Its images a second", "Ratio")
        time_steps(args)
        time_epochs(args, Path(folder))


if __name__ == "__main__":
    main()
