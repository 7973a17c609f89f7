#!/usr/bin/env python3
"""Time Espalier's training step beside a PyTorch yardstick, and print the ratios as a Markdown table.

The programs take turns, round after round, so that a machine whose speed drifts treats all alike. A ratio is the
median of the rounds' own ratios. The yardstick is a script that takes --model, --size, --batch, --steps, --device,
--setup stock|tuned and --float32, and prints JSON with images_per_second and peak_memory_mb.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OURS = "espalier"


@dataclass(frozen=True)
class Workload:
    model: str
    size: int
    batch: int
    steps: int


@dataclass(frozen=True)
class Measurement:
    speed: float
    memory: float


WORKLOADS = {"s": Workload("s", 640, 8, 3), "n": Workload("n", 320, 16, 10)}


def commands(args: argparse.Namespace, work: Workload) -> dict[str, list[str]]:
    shared = ["--size", str(work.size), "--batch", str(args.batch or work.batch), "--device", args.device]
    shared += ["--steps", str(args.steps or work.steps)]
    ours = [str(args.espalier), "bench", str(ROOT / "cfg" / f"yolov5{work.model}.cfg"), *shared]
    ours += ["--mode", "train", "--classes", "2", "--threads", str(args.threads), "--json"]
    peer = [args.python, str(args.yardstick), "--model", work.model, *shared]
    return {
        OURS: ours + (["--precision", "f32"] if args.float32 else []),
        "stock": [*peer, "--setup", "stock"],
        "tuned": [*peer, "--setup", "tuned"] + (["--float32"] if args.float32 else []),
    }


def measure(command: list[str], threads: int) -> Measurement:
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    result = json.loads(done.stdout.splitlines()[-1])
    return Measurement(result["images_per_second"], result["peak_memory_mb"])


def compare(args: argparse.Namespace, work: Workload) -> list[str]:
    label = f"YOLOv5{work.model}, {work.size}, batch {args.batch or work.batch}"
    runs: dict[str, list[Measurement]] = {}
    for turn in range(args.rounds):
        for name, command in commands(args, work).items():
            runs.setdefault(name, []).append(measure(command, args.threads))
            print(f"{label}, round {turn + 1}, {name}: {runs[name][-1].speed:.2f} images a second", file=sys.stderr)
    rows = []
    for name, own in runs.items():
        ratios = [ours.speed / theirs.speed for ours, theirs in zip(runs[OURS], own, strict=True)]
        ratio = "" if name == OURS else f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        speed, memory = statistics.median(run.speed for run in own), max(run.memory for run in own)
        rows.append(f"| {label} | {name} | {speed:.1f} | {memory:.0f} | {ratio} |")
    return rows


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="the PyTorch script")
    parser.add_argument("--espalier", type=Path, default=ROOT / "build" / "espalier", help="default: build/espalier")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has torch (default: this one)")
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument("--batch", type=positive, help="default: 8 for s, 16 for n")
    parser.add_argument("--steps", type=positive, help="timed steps in each run (default: 3 for s, 10 for n)")
    parser.add_argument("--float32", action="store_true", help="hold Espalier and the tuned set-up to float32")
    args = parser.parse_args()
    args.espalier = args.espalier.resolve()
    rows = [row for model in args.models for row in compare(args, WORKLOADS[model])]
    print("| Training step | Run by | Images a second | Peak MB | Espalier's speed over it (range) |")
    print("|---|---|---|---|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
