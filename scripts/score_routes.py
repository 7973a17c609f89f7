#!/usr/bin/env python3
"""Scores `espalier route` against the true poses of a folder that `espalier synth` made, for docs/route.md.

Options after `--` go to `route`. The exit status is 1 if the mean errors are over 0.5 degrees or 5 cm.
"""

import argparse
import csv
import json
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from harness import espalier_parser, result, results

MOST_HEADING_ERROR = 0.5  # degrees
MOST_OFFSET_ERROR = 0.05  # metres

Pose = dict[str, str]
Scored = tuple[Pose, Any]  # with the line that `route` printed


def find_boxes(options: argparse.Namespace) -> dict[Path, Any]:
    """Lines as from `detect`, by image."""
    if options.model:
        size = ["--size", options.size] if options.size else []
        lines = results(options.espalier, "detect", options.model, options.orchard, "--conf", 0.01, *size)
    else:
        images = result(options.espalier, "check", options.orchard)["images"]
        lines = [{**image, "detections": image["boxes"]} for image in images]
    return {Path(line["file"]).resolve(): line for line in lines}


def route(options: argparse.Namespace, pose: Pose, line: Any) -> Any:
    """Every scene has a camera of its own, whose centre poses.csv counts from the first pixel's corner."""
    intrinsics = f"{pose['fx']},{pose['fy']},{float(pose['cx']) - 0.5},{float(pose['cy']) - 0.5}"
    camera = ["--intrinsics", intrinsics, "--height", pose["height_m"], "--pitch", pose["pitch_degrees"]]
    return result(options.espalier, "route", "--boxes", "-", *camera, *options.words, given=json.dumps(line))


def summarise(name: str, errors: list[float], unit: str) -> None:
    ordered = sorted(errors)
    usual = ordered[int(0.95 * (len(ordered) - 1))]
    print(f"{name} error: mean {mean(errors):.2f}, 95% within {usual:.2f}, worst {ordered[-1]:.2f} {unit}")


def scene_of(pose: Pose) -> str:
    if not pose["person_x_m"]:
        return "nobody in view"
    beyond = abs(float(pose["person_x_m"])) - float(pose["row_spacing_m"]) / 2
    if beyond <= 0:
        return "someone between the rows"
    return "someone up to 0.5 m beyond a row" if beyond <= 0.5 else "people only further aside"


def report_stops(scored: list[Scored]) -> None:
    for scene in sorted({scene_of(pose) for pose, _ in scored}):
        statuses = [line["status"] for pose, line in scored if scene_of(pose) == scene]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in ("blocked", "no_route", "ok"))
        print(f"{scene}: {len(statuses)} frames; {counts}")


def main() -> int:
    parser = espalier_parser(__doc__)
    parser.add_argument("orchard", type=Path)
    parser.add_argument("--model", type=Path, help="find the boxes with this model (default: take the labels)")
    parser.add_argument("--size", type=int, help="run it at this size (default: its own)")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:end])
    options.words = sys.argv[end + 1 :]
    with (options.orchard / "poses.csv").open(newline="") as file:
        poses = list(csv.DictReader(file))
    boxes = find_boxes(options)
    scored = [(pose, route(options, pose, boxes[(options.orchard / pose["file"]).resolve()])) for pose in poses]
    found = [(pose, line) for pose, line in scored if line["end_point"]]
    print(f"{len(found)} of {len(scored)} frames have a route, blocked or not ({len(found) / len(scored):.1%})")
    report_stops(scored)
    if not found:
        return 1
    headings = [abs(line["heading_degrees"] - float(pose["yaw_degrees"])) for pose, line in found]
    offsets = [abs(line["offset_m"] - float(pose["offset_m"])) for pose, line in found]
    summarise("heading", headings, "degrees")
    summarise("offset", [100 * offset for offset in offsets], "cm")
    return int(mean(headings) > MOST_HEADING_ERROR or mean(offsets) > MOST_OFFSET_ERROR)


if __name__ == "__main__":
    sys.exit(main())
