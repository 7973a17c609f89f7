#!/usr/bin/env python3
"""Time `detect` on H.264 video against `bench`, and follow its memory over 10,000 frames.

The clips pan across a photo, with sensor-like noise, and are encoded at 4 Mbit/s. A video's rate is taken from the
arrival of its lines and leaves out the start, as `bench` does. The two take turns, and each figure is the median of the
rounds. Memory is followed at a size of 64.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import ROOT, espalier_parser, print_heading, print_row, result, run

SHAPES = {"1280x720": (1280, 720), "720x720 (bench's shape)": (720, 720)}
READ_AHEAD = 32  # frames that are decoded before the first line, and so are not timed
LONG_FRAMES = 10_000
MARKS = (1_000, 5_000, LONG_FRAMES)


def make_clip(photo: Path, path: Path, sides: tuple[int, int], frames: int, repeats: int) -> Path:
    width, height = sides
    once = path.with_suffix(".once.mp4")
    filters = f"scale={width + 2 * frames}:{height},format=yuv420p,loop=-1:1,crop={width}:{height}:2*n:0,setsar=1"
    ffmpeg = ["ffmpeg", "-nostdin", "-loglevel", "error", "-y"]
    rate = "4M" if height >= 720 else "200k"
    encode = ["-vf", f"{filters},noise=c0s=6:c0f=t", "-frames:v", str(frames), "-preset", "veryfast", "-b:v", rate]
    run(*ffmpeg, "-framerate", 30, "-i", photo, *encode, once)
    run(*ffmpeg, "-stream_loop", repeats - 1, "-i", once, "-c", "copy", path)
    return path


def resident_mb(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


def children(process: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]


def detect(command: list[str], marks: tuple[int, ...] = ()) -> float:
    """Returns the frames a second, and prints the memory at each marked frame."""
    arrivals = []
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stderr
        for frame, _ in enumerate(process.stdout):
            arrivals.append(time.monotonic())
            if frame in marks:
                ours, theirs = resident_mb(process.pid), sum(map(resident_mb, children(process.pid)))
                print_row(f"{frame:,}", f"{ours:.1f}", f"{theirs:.1f}")
        if process.wait():
            raise SystemExit(process.stderr.read())
    timed = arrivals[READ_AHEAD - 1 :]
    return (len(timed) - 1) / (timed[-1] - timed[0])


def compare_rates(arguments: argparse.Namespace, folder: Path) -> None:
    program, model = str(arguments.espalier), str(arguments.model)
    commands = {}
    for number, (name, sides) in enumerate(SHAPES.items()):
        clip = make_clip(arguments.photo, folder / f"{number}.mp4", sides, 30, arguments.seconds)
        commands[name] = [program, "detect", model, str(clip), "--size", "640"]
    if arguments.annotated:
        commands["1280x720 with --out"] = [*commands["1280x720"], "--out", str(folder / "out")]
    bench = [program, "bench", model, "--size", "640", "--steps", "50"]
    rates: dict[str, list[float]] = {name: [] for name in ("bench, 640x640", *commands)}
    for _ in range(arguments.rounds):
        rates["bench, 640x640"].append(result(*bench)["images_per_second"])
        for name, command in commands.items():
            rates[name].append(detect(command))
    base = statistics.median(rates["bench, 640x640"])
    print_heading("Input", "Frames a second", "Of bench")
    for name, values in rates.items():
        print_row(name, f"{statistics.median(values):.1f}", f"{statistics.median(values) / base:.0%}")


def follow_memory(arguments: argparse.Namespace, folder: Path) -> None:
    # A little longer than the last mark needs, so that ffmpeg, which runs ahead, is still there.
    clip = make_clip(arguments.photo, folder / "long.mp4", (320, 180), 100, LONG_FRAMES // 100 + 10)
    print_heading("Frame", "Espalier, MB", "ffmpeg, MB")
    model = arguments.small_model or arguments.model
    detect([str(arguments.espalier), "detect", str(model), str(clip), "--size", "64"], MARKS)


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--small-model", type=Path, help="a quicker model for the 10,000 frames")
    parser.add_argument("--photo", type=Path, default=ROOT / "docs/route.jpg")
    parser.add_argument("--seconds", type=int, default=4, help="of each timed clip")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--annotated", action="store_true", help="also time writing the annotated video")
    parser.add_argument("--only", choices=("rates", "memory"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "memory":
            compare_rates(arguments, Path(folder))
        if arguments.only != "rates":
            follow_memory(arguments, Path(folder))


if __name__ == "__main__":
    main()
