#!/usr/bin/env python3
"""Makes the table on `--tile` in docs/detect.md: stitches labelled pictures into large photos, and scores both.

The data are YOLO labels in images/SPLIT and labels/SPLIT, and all images are one square size. Needs Pillow.
"""

import shutil
from pathlib import Path

from harness import espalier_parser, print_heading, print_row, result
from PIL import Image

COLUMNS, ROWS = 6, 3


def stitch(parts: list[Path], labels: Path, side: int, path: Path) -> None:
    photo = Image.new("RGB", (COLUMNS * side, ROWS * side))
    lines = []
    for place, part in enumerate(parts):
        row, column = divmod(place, COLUMNS)
        photo.paste(Image.open(part), (column * side, row * side))
        label = labels / f"{part.stem}.txt"
        for line in label.read_text().strip().splitlines() if label.exists() else []:
            name, *numbers = line.split()
            x, y, width, height = map(float, numbers)
            lines.append(f"{name} {(column + x) / COLUMNS} {(row + y) / ROWS} {width / COLUMNS} {height / ROWS}\n")
    photo.save(path.with_suffix(".bmp"))
    path.with_suffix(".txt").write_text("".join(lines))


def print_scores(name: str, *command: object) -> None:
    scores = result(*command)
    print_row(name, f"{scores['map50']:.3f}", f"{scores['map50_95']:.3f}")


def main() -> None:
    parser = espalier_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the large photos")
    parser.add_argument("--split", default="val")
    options = parser.parse_args()
    parts = sorted((options.data / "images" / options.split).iterdir())
    side, count = Image.open(parts[0]).width, COLUMNS * ROWS
    options.out.mkdir(parents=True)
    shutil.copyfile(options.data / "classes.txt", options.out / "classes.txt")
    for first in range(0, len(parts), count):
        stitch(parts[first : first + count], options.data / "labels" / options.split, side, options.out / str(first))
    separate = [options.espalier, "eval", options.model, options.data, "--split", options.split]
    large = [options.espalier, "eval", options.model, options.out, "--split", "all"]
    print_heading("", "mAP50", "mAP50-95")
    print_scores("The separate pictures", *separate, "--max-detections", 300)
    print_scores("Stitched, without `--tile`", *large, "--max-detections", 300 * count)
    print_scores(f"Stitched, `--tile-size {side}`", *large, "--tile-size", side)
    print_scores("Stitched, `--tile`", *large, "--tile")


if __name__ == "__main__":
    main()
