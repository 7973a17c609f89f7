#!/usr/bin/env python3
"""Time Espalier beside its peers on the CPU, and print the table of docs/performance.md.

The programs of a row take turns, round after round, each in its own process and all on the same cores. A ratio is the
median of the rounds' own ratios. Measurements are appended to WORK/results.jsonl as they come, and the table has the
latest of each, so it can be put together from several runs. The exit status is 1 if any row failed.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmark_rows import GROUPS, OURS, Row, Rows, RunError
from harness import ROOT, espalier_parser, existing, positive, print_heading, print_row, program

RESULTS = "results.jsonl"
DEBIAN_DARKNET = Path("/usr/lib/darknet/libdarknet.so")


def measure(args: argparse.Namespace, group: str, row: Row) -> None:
    for turn in range(1 if row.once else args.rounds):
        for name, runner in row.runners.items():
            if args.side not in ("both", "ours" if name == OURS else "peers"):
                continue
            found = runner()
            record = {"group": group, "row": row.title, "runner": name, "round": turn, "threads": args.threads}
            with (args.work / RESULTS).open("a") as results:
                print(json.dumps(record | asdict(found)), file=results)
            print(f"{row.title}, round {turn + 1}, {name}: {duration(found.seconds)} {found.note}", file=sys.stderr)


def read_results(args: argparse.Namespace) -> list[dict[str, list[Any]]]:
    """For each row in order, each runner's latest rounds with this many threads."""
    rows: dict[tuple[int, str], dict[str, list[Any]]] = {}
    for record in map(json.loads, (args.work / RESULTS).read_text().splitlines()):
        if record["threads"] == args.threads:
            runners = rows.setdefault((list(GROUPS).index(record["group"]), record["row"]), {})
            runners[record["runner"]] = [*runners.get(record["runner"], [])[: record["round"]], record]
    return [rows[key] for key in sorted(rows, key=lambda key: key[0])]


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:.1f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def time_cell(rounds: list[Any]) -> str:
    note = rounds[-1]["note"]
    return duration(statistics.median(record["seconds"] for record in rounds)) + (f" ({note})" if note else "")


def comparison(ours: list[Any], theirs: list[Any]) -> list[str]:
    ratios = [peer["seconds"] / own["seconds"] for own, peer in zip(ours, theirs, strict=False)]
    spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if len(ratios) > 1 else ""
    memory = " / ".join(f"{max(record['memory_mb'] for record in side):,.0f}" for side in (ours, theirs))
    return [time_cell(ours), theirs[0]["runner"], time_cell(theirs), f"{statistics.median(ratios):.2f}{spread}", memory]


def print_table(args: argparse.Namespace) -> None:
    print_heading("Work", "Espalier", "Peer", "Its time", "Ratio (range)", "Peak MB, ours / its")
    for runners in read_results(args):
        ours = runners.pop(OURS, [])
        for index, theirs in enumerate(runners.values() if ours else []):
            print_row("" if index else ours[0]["row"].replace("|", "\\|"), *comparison(ours, theirs))


def make_parser() -> argparse.ArgumentParser:
    parser = espalier_parser(__doc__)
    add = parser.add_argument
    add("work", type=Path, help="a folder for the results and the peers' ONNX files")
    add(
        "--only", nargs="*", choices=GROUPS, help="default: all whose inputs are given; with none, only print the table"
    )
    add("--side", choices=("both", "ours", "peers"), default="both", help="run one side, and keep the other's results")
    add("--python", type=program, default=sys.executable, help="one with scripts/requirements.txt (default: this one)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=positive, default=3, help="default: 3; whole runs and the packages' rows take one")
    add("--size", type=positive, default=640, help="YOLOv5s's input, a multiple of 64; YOLOv5n's steps take half")
    add("--yardstick", type=existing, help="a PyTorch training step, as docs/performance.md describes it")
    add("--weights", type=existing, help="yolov5n.pt of release v7.0")
    add("--photo", type=existing, help="for detect")
    add("--model", type=existing, help="a trained YOLOv5s, to prune and quantize")
    add("--data", type=existing, help="that model's data set")
    add("--pruned", type=existing, help="that model after `prune --speedup 2` and `finetune` (default: prune it here)")
    add(
        "--train",
        nargs=3,
        action="append",
        default=[],
        metavar=("DATA", "EPOCHS", "SPLIT"),
        help="a data set for a whole run, the peer's epochs, and the split to score; may be repeated",
    )
    add("--recipe", type=Path, default=ROOT / "cfg/quick.cfg", help="for our whole runs (default: cfg/quick.cfg)")
    add(
        "--darknet",
        type=existing,
        default=DEBIAN_DARKNET if DEBIAN_DARKNET.exists() else None,
        help="libdarknet.so (default: Debian's, if it is installed)",
    )
    return parser


def parse_options() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_args()
    try:
        args.train = [(existing(data), positive(epochs), split) for data, epochs, split in args.train]
    except (ValueError, argparse.ArgumentTypeError) as error:
        parser.error(f"--train takes a data set, a count of epochs and a split: {error}")
    if args.threads > len(os.sched_getaffinity(0)):
        parser.error(f"--threads: this process has only {len(os.sched_getaffinity(0))} cores")
    chosen = []
    for group in GROUPS if args.only is None else args.only:
        missing = " and ".join(f"--{option}" for option in GROUPS[group][1] if not getattr(args, option))
        if not missing:
            chosen.append(group)
        elif args.only:
            parser.error(f"{group} needs {missing}")
        else:
            print(f"leaving out {group}, which needs {missing}", file=sys.stderr)
    args.only, args.work, args.recipe = chosen, args.work.absolute(), args.recipe.absolute()
    return args


def main() -> int:
    args = parse_options()
    args.work.mkdir(parents=True, exist_ok=True)
    (args.work / RESULTS).touch()
    # Data loaders and decoders start workers of their own, beyond any thread count.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    failed = []
    for group in args.only:
        try:
            with tempfile.TemporaryDirectory(dir=args.work) as scratch:
                for row in GROUPS[group][0](Rows(args, Path(scratch))):
                    measure(args, group, row)
        except (RunError, OSError) as error:
            print(f"{group}: {error}", file=sys.stderr)
            failed.append(group)
    print_table(args)
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
