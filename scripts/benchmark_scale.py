#!/usr/bin/env python3
"""Time Espalier's commands on large synthetic inputs, and print Markdown tables of seconds and peak memory.

The inputs and two small models are made in the work folder, and are kept for the next run. Large sets are hard links
to a few files, so they are read from memory and take little room. Training is timed from the command's start to its
200th step. The sets of 12,000 and 120,000 images get a tiny model, so that the bookkeeping is what is measured.
"""

import os
import pty
import random
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from harness import espalier_parser, print_heading, print_row, result
from PIL import Image, ImageChops, ImageDraw

CLASSES = {"apple": (210, 40, 30), "lemon": (235, 215, 40), "plum": (90, 40, 170)}
COMMANDS = ("check", "anchors", "eval", "detect", "gradcam", "prune", "train")
STEPS = 200
EXPLAINED = 4  # images
CACHE_MB = 16  # less than the sets of many images would fill
Box = tuple[int, int, int, int, int]  # class, left, top, right, bottom


@dataclass(frozen=True)
class Inputs:
    title: str
    count: int
    sides: tuple[int, int]
    boxes: int  # in each image
    box_side: int
    distinct: int
    layout: str = "yolo"  # or voc, or unsplit: VOC without its lists
    model: str = "small"
    commands: tuple[str, ...] = COMMANDS


MANY = Inputs("", 0, (128, 96), 6, 28, 400, model="tiny", commands=tuple(c for c in COMMANDS if c != "detect"))
LESSONS = Inputs("", 400, (128, 128), 6, 22, 400)  # on which the models are trained
CASES = {
    "plain": Inputs("300 images of 640x640, 8 boxes each", 300, (640, 640), 8, 22, 20),
    "photos": Inputs("100 photos of 4096x3072", 100, (4096, 3072), 8, 140, 3),
    "crowds": Inputs("300 images of 640x640, 300 boxes each", 300, (640, 640), 300, 22, 20),
    **{
        f"{layout}-{count}": replace(
            MANY,
            title=f"{count:,} images, {title}",
            count=count,
            layout=layout,
            commands=("train",) if layout == "unsplit" else MANY.commands,
        )
        for layout, title in (("yolo", "YOLO"), ("voc", "VOC"), ("unsplit", "VOC without a split"))
        for count in (12_000, 120_000)
    },
}
# Each model's width multiple, and the sizes at which it is run and at which it is trained or pruned.
MODELS = {"small": (0.25, 640, 320), "tiny": (0.0625, 64, 64)}


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    megabytes: float


def paint(inputs: Inputs, chance: random.Random) -> tuple[Image.Image, list[Box]]:
    """Fruit on a mottled ground, with enough grain for the JPEG to be as large as a camera's."""
    width, height = inputs.sides
    patches = Image.frombytes("L", (16, 16), chance.randbytes(256)).resize(inputs.sides, Image.Resampling.BILINEAR)
    image = Image.merge("RGB", [patches.point([low + v // 4 for v in range(256)]) for low in (40, 90, 30)])
    pen, boxes = ImageDraw.Draw(image), []
    for _ in range(inputs.boxes):
        across, down = (round(inputs.box_side * chance.uniform(0.6, 1.4)) for _ in range(2))
        left, top, kind = chance.randrange(width - across), chance.randrange(height - down), chance.randrange(3)
        pen.ellipse((left, top, left + across, top + down), fill=list(CLASSES.values())[kind])
        boxes.append((kind, left, top, left + across, top + down))
    grain = Image.frombytes("L", inputs.sides, chance.randbytes(width * height)).point([v // 12 for v in range(256)])
    return ImageChops.add(image, grain.convert("RGB")), boxes


def label_text(inputs: Inputs, boxes: list[Box]) -> str:
    width, height = inputs.sides
    if inputs.layout == "yolo":
        return "".join(
            f"{kind} {(left + right) / 2 / width:.6f} {(top + bottom) / 2 / height:.6f} "
            f"{(right - left) / width:.6f} {(bottom - top) / height:.6f}\n"
            for kind, left, top, right, bottom in boxes
        )
    objects = "".join(
        f"\t<object>\n\t\t<name>{list(CLASSES)[kind]}</name>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
        f"\t\t\t<xmin>{left}</xmin>\n\t\t\t<ymin>{top}</ymin>\n\t\t\t<xmax>{right}</xmax>\n"
        f"\t\t\t<ymax>{bottom}</ymax>\n\t\t</bndbox>\n\t</object>\n"
        for kind, left, top, right, bottom in boxes
    )
    return f"<annotation>\n\t<size><width>{width}</width><height>{height}</height></size>\n{objects}</annotation>\n"


def build_data(inputs: Inputs, folder: Path) -> None:
    """A tenth of the images are for validation. Each file is a link to one of the first few in its split."""
    partial, chance = folder.with_suffix(".partial"), random.Random(0)
    shutil.rmtree(partial, ignore_errors=True)
    yolo, held = inputs.layout == "yolo", inputs.count // 10
    for split, numbers in (("val", range(held)), ("train", range(held, inputs.count))):
        images = partial / (f"images/{split}" if yolo else "JPEGImages")
        labels = partial / (f"labels/{split}" if yolo else "Annotations")
        patterns = (f"{images}/{{:06}}.jpg", f"{labels}/{{:06}}.{'txt' if yolo else 'xml'}")
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        for place, number in enumerate(numbers):
            if place < inputs.distinct:
                image, boxes = paint(inputs, chance)
                image.save(patterns[0].format(number), quality=92)
                Path(patterns[1].format(number)).write_text(label_text(inputs, boxes))
            else:
                for pattern in patterns:
                    os.link(pattern.format(numbers[place % inputs.distinct]), pattern.format(number))
        if inputs.layout == "voc":
            (partial / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
            (partial / f"ImageSets/Main/{split}.txt").write_text("".join(f"{number:06}\n" for number in numbers))
    if yolo:
        (partial / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {list(CLASSES)}\n")
    partial.rename(folder)


def reached_last_step(shown: bytes) -> bool:
    steps = re.findall(rb" (\d+)/\d+  step (\d+)/(\d+) ", shown)
    return any((int(epoch) - 1) * int(per_epoch) + int(step) >= STEPS for epoch, step, per_epoch in steps)


class Bench:
    def __init__(self, espalier: Path, work: Path) -> None:
        self.espalier, self.work, self.out = espalier, work, work / "out"

    def run(self, *arguments: object, stop_early: bool = False) -> Cost:
        """The command's stderr is a terminal, because only there does training show its steps."""
        command = [str(self.espalier), *map(str, arguments)]
        terminal, line = pty.openpty()
        shown, stopped, started = b"", False, time.monotonic()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=line)
        os.close(line)
        try:
            while not stopped and (more := os.read(terminal, 65536)):
                shown = shown[-2000:] + more
                stopped = stop_early and reached_last_step(shown)
        except OSError:  # how a terminal says that the program has ended
            pass
        seconds = time.monotonic() - started
        if stopped:
            child.kill()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        os.close(terminal)
        if not stopped and (child.returncode or stop_early):
            sys.exit(f"{' '.join(command)} failed:\n{shown.decode(errors='replace')}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def data(self, name: str, inputs: Inputs) -> Path:
        folder = self.work / "data" / name
        if not folder.exists():
            print(f"making {folder}", file=sys.stderr)
            with ProcessPoolExecutor(1) as pool:  # this process's peak memory would count as its children's
                pool.submit(build_data, inputs, folder).result()
        return folder

    def model(self, name: str) -> Path:
        path = self.work / f"{name}.safetensors"
        if not path.exists():
            size = min(MODELS[name][2], LESSONS.sides[0])
            self.run(*self.training(self.data("lessons", LESSONS), name, size), "--epochs", 12, "--batch", 8)
            (self.out / "best.safetensors").rename(path)
        return path

    def training(self, data: Path, model: str, size: int) -> list[object]:
        shutil.rmtree(self.out, ignore_errors=True)
        return ["train", "yolov5n", data, "--out", self.out, "--width", MODELS[model][0], "--size", size]

    def time_command(self, name: str, command: str) -> Cost:
        inputs = CASES[name]
        data, model = self.data(name, inputs), self.model(inputs.model)
        _, size, training_size = MODELS[inputs.model]
        if command == "train":
            options = ["--batch", 16, "--cache", CACHE_MB] if inputs.model == "tiny" else ["--batch", 4]
            return self.run(*self.training(data, inputs.model, training_size), *options, stop_early=True)
        shutil.rmtree(self.out, ignore_errors=True)
        images = data / ("images/val" if inputs.layout == "yolo" else "JPEGImages")
        first = [images / f"{number:06}.jpg" for number in range(EXPLAINED)]
        arguments: dict[str, list[object]] = {
            "check": [data],
            "anchors": [data, "--size", size],
            "eval": [model, data, "--size", size, "--split", "val" if inputs.model == "tiny" else "all"],
            "detect": [model, data / "images", "--size", size],
            "gradcam": [model, *first, "--data", data, "--size", size, "--out", self.out],
            "prune": [model, "--data", data, "--size", training_size, "--out", self.out / "pruned.safetensors"],
        }
        return self.run(command, *arguments[command])

    def measure_cache(self) -> None:
        """Training on images that would fill 900 MB, with next to no cache and with one of 128 MB."""
        data = self.data("yolo-12000", CASES["yolo-12000"])
        print_heading("`--cache`, MB", "Peak MB in training")
        for bound in (1, 128):
            cost = self.run(*self.training(data, "tiny", 192), "--batch", 8, "--cache", bound, stop_early=True)
            print_row(bound, f"{cost.megabytes:.0f}")

    def time_widths(self) -> None:
        """The same model, dense and at half its FLOPs, as `bench` runs it."""
        dense = self.model("small")
        models = {"dense": dense}
        shutil.rmtree(self.out, ignore_errors=True)
        for title, multiple in (("pruned, widths in multiples of 8", 8), ("pruned, any widths", 1)):
            models[title] = self.out / f"{multiple}.safetensors"
            self.run("prune", dense, "--flops", 0.5, "--multiple", multiple, "--out", models[title])
        print_heading("YOLOv5n at 640x640", "GFLOPs", "ms", "Images a second")
        for title, model in models.items():
            gflops = result(self.espalier, "info", model, "--size", 640)["gflops"]
            milliseconds = result(self.espalier, "bench", model, "--size", 640, "--steps", 100)["median_ms"]
            print_row(title, f"{gflops:.2f}", f"{milliseconds:.2f}", f"{1000 / milliseconds:.0f}")


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("work", type=Path, help="a folder for the inputs, on a file system that has hard links")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "cache", "widths"], default=[*CASES, "cache", "widths"])
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--cpu-time", action="store_true", help="give the cores' summed time, for a busy machine")
    args = parser.parse_args()
    bench = Bench(args.espalier, args.work.resolve())
    bench.work.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in (name for name in args.cases if name in CASES):
        cells = dict.fromkeys(args.commands, "")
        for command in (command for command in args.commands if command in CASES[name].commands):
            cost = bench.time_command(name, command)
            seconds = cost.processor_seconds if args.cpu_time else cost.seconds
            cells[command] = f"{seconds:.2f} s, {cost.megabytes:.0f} MB"
            print(f"{name}, {command}: {cells[command]}", file=sys.stderr)
        rows.append([CASES[name].title, *cells.values()])
    if rows:
        print_heading("Synthetic input", *(f"`{command}`" for command in args.commands))
    for row in rows:
        print_row(*row)
    if "cache" in args.cases:
        bench.measure_cache()
    if "widths" in args.cases:
        bench.time_widths()


if __name__ == "__main__":
    main()
