#!/usr/bin/env python3
"""Compare Espalier with OpenCV's darknet reader, on the same input tensor, dense and pruned.

It checks the small networks of tests/darknet with random weights, and any .weights files that are given, each with its
cfg beside it. It needs OpenCV 4, since 5 reads no darknet files. The exit status is 1 if any check fails.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from harness import ROOT, espalier_parser, print_heading, print_row, result, results, run

CONFIDENCE = 0.25  # OpenCV zeroes scores under 0.2
MOST_DETECTIONS = 1000  # that `detect` gives
SCORE_TOLERANCE, PIXEL_TOLERANCE = 2e-4, 0.02


def read_sections(cfg: Path) -> list[dict[str, str]]:
    sections: list[dict[str, str]] = []
    for line in cfg.read_text().splitlines():
        key, _, value = line.split("#")[0].replace(" ", "").partition("=")
        if key.startswith("["):
            sections.append({"kind": key.strip("[]")})
        elif value:
            sections[-1].setdefault(key, value)
    return sections


def write_random_weights(cfg: Path, random: np.random.Generator) -> Path:
    """Works out each layer's size by itself, so that it shares no mistake with the reader."""
    widths: list[int] = []
    parts = []
    for layer in read_sections(cfg)[1:]:
        width, groups = widths[-1] if widths else 3, int(layer.get("groups", 1))
        if layer["kind"] == "route":
            width = sum(widths[int(number)] for number in layer["layers"].split(",")) // groups
        if layer["kind"] == "convolutional":
            taps, width = width // groups * int(layer["size"]) ** 2, int(layer["filters"])
            parts.append(random.normal(0, 0.2, width))
            if layer.get("batch_normalize") == "1":
                parts += [random.uniform(*bounds, width) for bounds in [(0.5, 1.3), (-0.3, 0.3), (0.7, 1.5)]]
            parts.append(random.normal(0, (1.5 / taps) ** 0.5, width * taps))
        widths.append(width)
    path = cfg.with_suffix(".weights")
    path.write_bytes(np.array([0, 2, 0, 0, 0], "<i4").tobytes() + np.concatenate(parts).astype("<f4").tobytes())
    return path


def input_shape(weights: Path) -> tuple[int, int]:
    net = read_sections(weights.with_suffix(".cfg"))[0]
    return int(net["width"]), int(net["height"])


def open_in_opencv(weights: Path) -> Any:
    return cv2.dnn.readNetFromDarknet(str(weights.with_suffix(".cfg")), str(weights))


def opencv_candidates(net: Any, image: Any) -> Any:
    """A row for each anchor of each cell: the clipped box in pixels, then each class's score."""
    net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True))
    rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]).clip(0, 1)
    visible = (corners[:, 2:] > corners[:, :2]).all(axis=1)
    return np.hstack([corners * np.tile(image.shape[1::-1], 2), rows[:, 5:]])[visible]


def compare(espalier: Path, weights: Path, photos: list[Any], folder: Path) -> bool:
    """Each of our boxes, before NMS, must be one of OpenCV's, and as many must pass the threshold."""
    images = [cv2.resize(photo, input_shape(weights)) for photo in photos]
    paths = [folder / f"input{index:04}.png" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    names = result(espalier, "info", weights)["classes"]
    options = ["--device", "cpu", "--precision", "f32", "--iou", 1, "--conf", CONFIDENCE]
    lines = results(espalier, "detect", weights, *paths, *options)
    net, count, missed, pixels, score = open_in_opencv(weights), 0, 0, 0.0, 0.0
    for line, image in zip(lines, images, strict=True):
        ours, theirs = line["detections"], opencv_candidates(net, image)
        least = ours[-1]["score"] if len(ours) > 0.9 * MOST_DETECTIONS else CONFIDENCE
        missed += max(0, int((theirs[:, 4:].max(axis=1) > least + SCORE_TOLERANCE).sum()) - len(ours))
        count += len(ours)
        for found in ours:
            box_errors = np.abs(theirs[:, :4] - found["xyxy"]).max(axis=1)
            score_errors = np.abs(theirs[:, 4 + names.index(found["class"])] - found["score"])
            nearest = np.argmin(box_errors / PIXEL_TOLERANCE + score_errors / SCORE_TOLERANCE)
            pixels, score = max(pixels, box_errors[nearest]), max(score, score_errors[nearest])
    ok = count > 0 and not missed and pixels <= PIXEL_TOLERANCE and score <= SCORE_TOLERANCE
    print_row(weights.stem, count, missed, f"{pixels:.3f}", f"{score:.1e}", "ok" if ok else "FAILED")
    return ok


def time_both(espalier: Path, weights: Path) -> None:
    net, seconds = open_in_opencv(weights), []
    blob, outputs = np.zeros((1, 3, *input_shape(weights)[::-1]), np.float32), net.getUnconnectedOutLayersNames()
    for _ in range(60):
        start = time.perf_counter()
        net.setInput(blob)
        net.forward(outputs)
        seconds.append(time.perf_counter() - start)
    ours = result(espalier, "bench", weights, "--device", "cpu", "--precision", "f32", "--batch", 1)
    print(f"{weights.stem}: Espalier {ours['median_ms']:.2f} ms, OpenCV {1e3 * statistics.median(seconds[10:]):.2f} ms")


def main() -> int:
    parser = espalier_parser(__doc__)
    parser.add_argument("weights", nargs="*", type=Path)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG photos, in which those weights find objects")
    parser.add_argument("--time", action="store_true", help="only time the given weights, in float32")
    arguments = parser.parse_args()
    if arguments.time:
        for weights in arguments.weights:
            time_both(arguments.espalier, weights)
        return 0
    if arguments.weights and not arguments.photos:
        parser.error("weights need --photos")
    random, ok = np.random.default_rng(0), True
    noise = [random.integers(0, 256, (24, 24, 3), np.uint8) for _ in range(2)]
    photos = [cv2.imread(str(path)) for path in sorted(arguments.photos.rglob("*.jpg"))] if arguments.photos else []
    print_heading("Model", "Boxes", "Missed", "Largest error, pixels", "in score", "")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cfgs = [Path(shutil.copy(cfg, folder)) for cfg in sorted((ROOT / "tests/darknet").glob("*.cfg"))]
        subjects = [(write_random_weights(cfg, random), noise, "--flops", 0.5) for cfg in cfgs]
        for weights, inputs, *goal in subjects + [(given, photos, "--ratio", 0.02) for given in arguments.weights]:
            pruned = folder / "pruned" / f"{weights.stem}-pruned.weights"
            run(arguments.espalier, "prune", weights, *goal, "--score", "gamma", "--out", pruned)
            ok &= compare(arguments.espalier, weights, inputs, folder)
            ok &= compare(arguments.espalier, pruned, inputs, folder)
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
