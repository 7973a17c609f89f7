#!/usr/bin/env python3
"""Makes the tables of docs/accuracy.md: `train` and `cfg/quick.cfg` against YOLOv5 v7.0, and `slim`'s cut.

Runs that are already in the output folder are resumed, not repeated. The exit status is 1 if a mean falls short.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from harness import espalier_parser, print_heading, print_row, result, run

TOLERANCE = 0.01
COMMANDS = ["train", "quick", "slim"]

Scores = tuple[float, float]  # mAP50, mAP50-95


@dataclass(frozen=True)
class Data:
    name: str
    path: Path
    epochs: int
    split: str
    reference: Scores  # YOLOv5 v7.0 with its default recipe: the mean of three seeds


def run_command(options: argparse.Namespace, command: str, data: Data, seed: int) -> dict[str, Scores]:
    """The scores of each model that the command leaves."""
    folder = options.out / f"{command}-{data.name}-{seed}"
    extra: list[object] = ["--epochs", data.epochs] if command == "train" else []
    extra += ["--recipe", "quick"] if command == "quick" else []
    extra += ["--resume"] if (folder / "recipe.cfg").exists() else []
    verb = "slim" if command == "slim" else "train"
    start = ["yolov5n", data.path, "--weights", options.weights]
    threads: list[object] = ["--threads", options.threads] if options.threads else []
    table = run(options.espalier, verb, *start, "--size", 320, "--seed", seed, "--out", folder, *extra, *threads)
    print(f"{folder}\n{table}", file=sys.stderr)
    scores = {}
    for name in ["best"] if verb == "train" else ["dense", "pruned"]:
        model = folder / f"{name}.safetensors"
        found = result(options.espalier, "eval", model, data.path, "--split", data.split, *threads)
        scores[name] = (found["map50"], found["map50_95"])
    return scores


def average(runs: list[Scores]) -> Scores:
    return mean(scores[0] for scores in runs), mean(scores[1] for scores in runs)


def print_scores(
    data: Data, name: str, runs: list[Scores], baseline: Scores | None = None, tolerance: float = TOLERANCE
) -> bool:
    """Says whether the mean is close enough to the baseline."""
    means = average(runs)
    cells = [f"{scores[0]:.3f} / {scores[1]:.3f}" for scores in [*runs, means]]
    gaps = [ours - theirs for ours, theirs in zip(means, baseline, strict=True)] if baseline else []
    cells.append(" / ".join(f"{gap:+.3f}" for gap in gaps))
    print_row(f"{data.name}, {data.split}", name, *cells)
    return all(gap >= -tolerance for gap in gaps)


def parse_options() -> argparse.Namespace:
    parser = espalier_parser(__doc__)
    parser.add_argument("--bccd", type=Path, required=True, help="the BCCD data set")
    parser.add_argument("--cherry", type=Path, required=True, help="the cherry tiles")
    parser.add_argument("--weights", type=Path, required=True, help="yolov5n.pt of release v7.0")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--threads", type=int, help="for each run (default: all cores)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    sets = [
        Data("BCCD", options.bccd, 60, "test", (0.896, 0.572)),
        Data("cherry", options.cherry, 40, "val", (0.785, 0.325)),
    ]
    jobs = [(command, data, seed) for command in options.commands for data in sets for seed in options.seeds]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(jobs, pool.map(lambda job: run_command(options, *job), jobs), strict=True))

    def runs(command: str, data: Data, name: str) -> list[Scores]:
        return [results[command, data, seed][name] for seed in options.seeds]

    headings = ["Data", "Model", *(f"Seed {seed}" for seed in options.seeds), "Mean"]
    ok = True
    if "train" in options.commands:
        print_heading(*headings, "Against YOLOv5")
        for data in sets:
            ok &= print_scores(data, f"{data.epochs} epochs", runs("train", data, "best"), data.reference)
    if "quick" in options.commands:
        print_heading(*headings, "Against YOLOv5")
        for data in sets:
            ok &= print_scores(data, "quick", runs("quick", data, "best"), data.reference, tolerance=0)
    if "slim" in options.commands:
        print_heading(*headings, "Against dense")
        for data in sets:
            print_scores(data, "dense", runs("slim", data, "dense"))
            ok &= print_scores(data, "pruned", runs("slim", data, "pruned"), average(runs("slim", data, "dense")))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
