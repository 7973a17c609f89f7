#!/usr/bin/env python3
"""Train under mpirun on this machine's CPU, and print Markdown tables: how two ranks agree with one process, how fast
they are, and what a killed rank does. It needs two idle cores."""

import csv
import os
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import espalier_parser, existing, positive, print_heading, print_row, result, run
from safetensors.numpy import load_file

STEPS = 10
TRAINED, STATISTICS = ("weight", "bias"), ("running_mean", "running_var")


@dataclass(frozen=True)
class Bench:
    espalier: Path
    data: Path
    weights: Path
    work: Path

    def command(self, ranks: int, name: str, *options: object, cfg: str = "yolov5n") -> list[str]:
        launcher = ["mpirun", "--oversubscribe", "-n", ranks] if ranks else []
        start = ["--weights", self.weights] if cfg == "yolov5n" else []
        words = [self.espalier, "train", cfg, self.data, "--out", self.work / name, "--device=cpu", *start, *options]
        return [str(word) for word in launcher + words]

    def log(self, name: str) -> list[dict[str, str]]:
        with (self.work / name / "log.csv").open() as file:
            return list(csv.DictReader(file))

    def values(self, name: str, *endings: str) -> np.ndarray:
        model = load_file(self.work / name / "best.safetensors")
        return np.concatenate([model[key].ravel() for key in sorted(model) if key.endswith(endings)]).astype(float)

    def distance(self, endings: tuple[str, ...], origin: str | None) -> str:
        """Of the other run's model from that of the process alone, as a share of that one's from the origin or zero."""
        other, alone = self.values("other", *endings), self.values("alone", *endings)
        start = self.values(origin, *endings) if origin else 0
        return f"{np.linalg.norm(other - alone) / np.linalg.norm(alone - start):.1e}"


def compare(bench: Bench, batch: int, title: str, settings: str) -> None:
    recipe = bench.work / "recipe.cfg"
    recipe.write_text(f"[train]\nepochs=1\nbatch={batch}\n{settings}")
    still = bench.work / "still.cfg"
    still.write_text("[train]\nepochs=1\n[optimizer]\nrate=1e-9\n[schedule]\nwarmup_bias_rate=0\n")
    options = ("--size=320", "--precision=f32", "--threads=1", "--overwrite", "--recipe", recipe)
    run(*bench.command(0, "start", *options, "--recipe", still))
    run(*bench.command(0, "alone", *options))
    print_heading(f"{STEPS} steps of {batch} images, {title}", "Weights", "Statistics", "Loss")
    rows = (
        ("One process with two threads", 0, "--threads=2"),
        ("2 ranks, `--sync-bn`", 2, "--sync-bn"),
        ("3 ranks, `--sync-bn`", 3, "--sync-bn"),
        ("2 ranks, `--no-sync-bn`", 2, "--no-sync-bn"),
    )
    for row, ranks, option in rows:
        run(*bench.command(ranks, "other", *options, option))
        weights, statistic = bench.distance(TRAINED, "start"), bench.distance(STATISTICS, None)
        ours, theirs = (
            sum(float(bench.log(name)[0][f"{term}_loss"]) for term in ("box", "object", "class"))
            for name in ("other", "alone")
        )
        print_row(row, weights, statistic, f"{ours:.5f} against {theirs:.5f}")


def steady_speed(bench: Bench, ranks: int, *options: object, cfg: str) -> float:
    """Images a second, without the first epoch, which decodes them."""
    run(*bench.command(ranks, "timed", "--overwrite", *options, cfg=cfg))
    return statistics.median(float(row["images_per_second"]) for row in bench.log("timed")[1:])


def time_ranks(bench: Bench, rounds: int) -> None:
    kinds = ((1, "--threads=1"), (2, "--no-sync-bn"), (2, "--sync-bn"), (0, "--threads=2"))
    print_heading("Images a second", "1 rank", "2 ranks", "with `--sync-bn`", "1 process, 2 threads")
    for cfg, size, epochs in (("yolov5n", 320, 7), ("yolov5s", 640, 2)):
        options = (f"--size={size}", f"--epochs={epochs}", "--batch=16", "--threads=1")
        timings = [
            [steady_speed(bench, ranks, *options, option, cfg=cfg) for ranks, option in kinds] for _ in range(rounds)
        ]
        one, *others = (statistics.median(column) for column in zip(*timings, strict=True))
        print_row(f"{cfg}, {size}", f"{one:.1f}", *(f"{speed:.1f} ({speed / 2 / one:.0%})" for speed in others))


def kill_and_resume(bench: Bench) -> None:
    options = ("--size=320", "--epochs=6", "--threads=1", "--sync-bn", "--precision=f32")
    unbroken = result(*bench.command(2, "unbroken", *options))
    print_heading("Killed", "The job ends after", "Resumed by", "mAP50", "Unbroken")
    for victim, resumers in ((1, 3), (0, 0)):
        name = f"killed-{victim}"
        with subprocess.Popen(bench.command(2, name, *options), stderr=subprocess.PIPE, text=True) as job:
            assert job.stderr is not None
            next(line for line in job.stderr if line.startswith("train   3/"))
            ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            os.kill(int(ranks[victim]), signal.SIGKILL)
            killed = time.monotonic()
            job.communicate()
        seconds = time.monotonic() - killed
        resumed = result(*bench.command(resumers, name, *options, "--resume"))
        by = f"{resumers} ranks" if resumers else "one process"
        print_row(f"Rank {victim} of 2", f"{seconds:.1f} s", by, f"{resumed['map50']:.4f}", f"{unbroken['map50']:.4f}")


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("data", type=existing, help="a data set of a few hundred images")
    parser.add_argument("--weights", type=existing, required=True, help="yolov5n.pt")
    parser.add_argument("--rounds", type=positive, default=3, help="of the timings, whose medians count (default: 3)")
    parser.add_argument("--only", choices=("agreement", "speed", "faults"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(arguments.espalier, arguments.data, arguments.weights, Path(work))
        if arguments.only in (None, "agreement"):
            images = result(bench.espalier, "check", bench.data)["images"]
            batch = -(-sum(image["split"] == "train" for image in images) // STEPS)
            compare(bench, batch, "default recipe", "")
            compare(bench, batch, "no warm-up", "[schedule]\nwarmup_batches=0\nwarmup_epochs=0\n")
        if arguments.only in (None, "speed"):
            time_ranks(bench, arguments.rounds)
        if arguments.only in (None, "faults"):
            kill_and_resume(bench)


if __name__ == "__main__":
    main()
