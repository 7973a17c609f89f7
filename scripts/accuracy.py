#!/usr/bin/env python3
"""Makes the tables of docs/accuracy.md: `train` and `cfg/quick.cfg` against YOLOv5 v7.0, and `slim`'s cut.

Runs that are already in the output folder are resumed, not repeated. The exit status is 1 if a mean falls short.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

ROOT = Path(__file__).resolve().parent.parent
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


def espalier(options: argparse.Namespace, *words: object) -> str:
    threads = ["--threads", options.threads] if options.threads else []
    command = [str(word) for word in [options.espalier, *words, *threads]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(command)}\n{result.stderr}")
    return result.stdout


def run(options: argparse.Namespace, command: str, data: Data, seed: int) -> dict[str, Scores]:
    """The scores of each model that the command leaves."""
    folder = options.out / f"{command}-{data.name}-{seed}"
    extra: list[object] = ["--epochs", data.epochs] if command == "train" else []
    extra += ["--recipe", ROOT / "cfg/quick.cfg"] if command == "quick" else []
    extra += ["--resume"] if (folder / "recipe.cfg").exists() else []
    verb = "slim" if command == "slim" else "train"
    start = [ROOT / "cfg/yolov5n.cfg", data.path, "--weights", options.weights]
    table = espalier(options, verb, *start, "--size", 320, "--seed", seed, "--out", folder, *extra)
    print(f"{folder}\n{table}", file=sys.stderr)
    scores = {}
    for name in ["best"] if verb == "train" else ["dense", "pruned"]:
        model = folder / f"{name}.safetensors"
        result = json.loads(espalier(options, "eval", model, data.path, "--split", data.split, "--json"))
        scores[name] = (result["map50"], result["map50_95"])
    return scores


def average(runs: list[Scores]) -> Scores:
    return mean(scores[0] for scores in runs), mean(scores[1] for scores in runs)


def print_row(
    data: Data, name: str, runs: list[Scores], baseline: Scores | None = None, tolerance: float = TOLERANCE
) -> bool:
    """Says whether the mean is close enough to the baseline."""
    means = average(runs)
    cells = [f"{scores[0]:.3f} / {scores[1]:.3f}" for scores in [*runs, means]]
    gaps = [ours - theirs for ours, theirs in zip(means, baseline, strict=True)] if baseline else []
    cells.append(" / ".join(f"{gap:+.3f}" for gap in gaps))
    print(f"| {data.name}, {data.split} | {name} | {' | '.join(cells)} |")
    return all(gap >= -tolerance for gap in gaps)


def print_heading(seeds: list[int], baseline: str) -> None:
    print(f"\n| Data | Model | {' | '.join(f'Seed {seed}' for seed in seeds)} | Mean | Against {baseline} |")
    print("|---" * (len(seeds) + 4) + "|")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bccd", type=Path, required=True, help="the BCCD data set")
    parser.add_argument("--cherry", type=Path, required=True, help="the cherry tiles")
    parser.add_argument("--weights", type=Path, required=True, help="yolov5n.pt of release v7.0")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--threads", type=int, help="for each run (default: all cores)")
    parser.add_argument("--espalier", type=Path, default=ROOT / "build/espalier")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    sets = [
        Data("BCCD", options.bccd, 60, "test", (0.896, 0.572)),
        Data("cherry", options.cherry, 40, "val", (0.785, 0.325)),
    ]
    jobs = [(command, data, seed) for command in options.commands for data in sets for seed in options.seeds]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(jobs, pool.map(lambda job: run(options, *job), jobs), strict=True))

    def runs(command: str, data: Data, name: str) -> list[Scores]:
        return [results[command, data, seed][name] for seed in options.seeds]

    ok = True
    if "train" in options.commands:
        print_heading(options.seeds, "YOLOv5")
        for data in sets:
            ok &= print_row(data, f"{data.epochs} epochs", runs("train", data, "best"), data.reference)
    if "quick" in options.commands:
        print_heading(options.seeds, "YOLOv5")
        for data in sets:
            ok &= print_row(data, "quick", runs("quick", data, "best"), data.reference, tolerance=0)
    if "slim" in options.commands:
        print_heading(options.seeds, "dense")
        for data in sets:
            print_row(data, "dense", runs("slim", data, "dense"))
            ok &= print_row(data, "pruned", runs("slim", data, "pruned"), average(runs("slim", data, "dense")))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
