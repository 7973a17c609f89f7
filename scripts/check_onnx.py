#!/usr/bin/env python3
"""Check that ONNX Runtime and OpenVINO reproduce Espalier's float32 detections from its exported files.

Prints the tables of docs/export.md, and exits with status 1 if any row is outside its limit.
"""

import contextlib
import io
import logging
import sys
import tempfile
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness import espalier_parser, print_heading, print_row, result, results
from offline import go_offline, import_yolov5
from PIL import Image

PHOTOS, BATCH = 6, 3
CONFIDENCE, IOU = 0.1, 0.45
# In pixels, and in score.
FLOAT32_LIMITS, FLOAT16_LIMITS = (0.01, 1e-4), (3.0, 0.03)

Array = Any


@dataclass
class Espalier:
    program: Path
    scratch: Path

    def export(self, model: Path, name: str, *options: str) -> tuple[Path, list[int]]:
        """The file, which has passed ONNX's checker and its strict shape inference, and its input's shape."""
        path = self.scratch / f"{name}.onnx"
        exported = result(self.program, "export", model, "--out", path, "--overwrite", *options)
        import_module("onnx.checker").check_model(path, full_check=True)
        return path, exported["input"]

    def detect(self, model: Path, photos: list[Path]) -> list[Array]:
        """For each photo, rows of left, top, right, bottom, score and class."""
        names = result(self.program, "info", model)["classes"]
        settings = ("--device", "cpu", "--precision", "f32", "--conf", CONFIDENCE, "--iou", IOU)
        lines = results(self.program, "detect", model, *photos, *settings)
        rows = [
            [[*box["xyxy"], box["score"], names.index(box["class"])] for box in line["detections"]] for line in lines
        ]
        return [np.reshape(found, (-1, 6)) for found in rows]

    def prepare(self, folder: Path, height: int, width: int) -> tuple[list[Path], Array]:
        """Lossless copies at the input's size, so that every side gets the same tensor."""
        sources = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
        if len(sources) < PHOTOS:
            sys.exit(f"{folder} has fewer than {PHOTOS} photos")
        pictures = [Image.open(path).convert("RGB").resize((width, height)) for path in sources[:PHOTOS]]
        paths = [self.scratch / f"photo{i}.png" for i in range(PHOTOS)]
        for picture, path in zip(pictures, paths, strict=True):
            picture.save(path, compress_level=0)
        return paths, np.ascontiguousarray(np.stack(pictures).transpose(0, 3, 1, 2), np.float32) / 255


def run_onnxruntime(path: Path, images: Array, batch: int) -> Array:
    session = import_module("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(["output0"], {"images": part})[0] for part in np.split(images, PHOTOS // batch)])


def run_openvino(path: Path, images: Array, batch: int) -> Array:
    model = import_module("openvino").Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return np.concatenate([model({"images": part})["output0"] for part in np.split(images, PHOTOS // batch)])


def corners(rows: Array) -> Array:
    return np.hstack((rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2))


def suppress(rows: Array) -> Array:
    """The rows that greedy NMS keeps, within each class."""
    scores, classes, boxes = rows[:, 4] * rows[:, 5:].max(1), rows[:, 5:].argmax(1), corners(rows)
    areas = rows[:, 2] * rows[:, 3]
    waiting, kept = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > CONFIDENCE)], []
    while waiting.size:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(boxes[waiting, 2:], boxes[best, 2:]) - np.maximum(boxes[waiting, :2], boxes[best, :2])
        overlaps = sides.clip(0).prod(1)
        alike = overlaps > IOU * (areas[waiting] + areas[best] - overlaps)
        waiting = waiting[~alike | (classes[waiting] != classes[best])]
    return rows[kept]


def differences(ours: list[Array], output: Array, images: Array, with_nms: bool) -> Array:
    """The largest, in pixels and in score, between each of our detections and its nearest row of the output.

    With NMS, another number of detections makes them infinite. Float16 goes without: it reorders near ties.
    """
    height, width = images.shape[2:]
    gaps = []
    for found, everything in zip(ours, output, strict=True):
        rows = suppress(everything) if with_nms else everything[everything[:, 4] > CONFIDENCE / 2]
        if len(rows) < len(found) or (with_nms and len(rows) > len(found)):
            return np.array([np.inf, np.inf])
        boxes = corners(rows).clip(0, [width, height] * 2)
        for *box, score, kind in found:
            pixels, scores = np.abs(boxes - box).max(1), np.abs(rows[:, 4] * rows[:, 5 + int(kind)] - score)
            nearest = np.argmin(pixels + 100 * scores)
            gaps.append((pixels[nearest], scores[nearest]))
    return np.max(gaps, 0)


def verdict(gaps: Array, limits: tuple[float, float]) -> tuple[str, bool]:
    agrees = bool((gaps <= limits).all())
    return f"{gaps[0]:.1g} / {gaps[1]:.0e}{'' if agrees else ' NO'}", agrees


def check_model(espalier: Espalier, title: str, model: Path, folder: Path) -> bool:
    plain, shape = espalier.export(model, "plain")
    photos, images = espalier.prepare(folder, *shape[2:])
    ours = espalier.detect(model, photos)
    if not any(map(len, ours)):
        sys.exit(f"{model} finds nothing in the first photos of {folder}, so there is nothing to compare")
    dynamic, _ = espalier.export(model, "dynamic", "--dynamic-batch")
    half, _ = espalier.export(model, "half", "--precision", "f16")

    def gaps(path: Path, batch: int) -> list[Array]:
        runtimes = (run_onnxruntime, run_openvino)
        return [differences(ours, run(path, images, batch), images, path != half) for run in runtimes]

    verdicts = [verdict(each, FLOAT32_LIMITS) for each in (*gaps(plain, 1), np.max(gaps(dynamic, BATCH), 0))]
    verdicts.append(verdict(np.max(gaps(half, 1), 0), FLOAT16_LIMITS))
    print_row(title, sum(map(len, ours)), *(text for text, _ in verdicts))
    return all(agrees for _, agrees in verdicts)


def package_detections(weights: Path, photos: list[Path], size: int, folder: Path) -> list[Array]:
    """What the package's own `detect` saves: rows of class, centre and size as fractions of the photo, and score."""
    with contextlib.redirect_stdout(io.StringIO()):
        import_yolov5("detect").run(
            weights=str(weights),
            source=photos[0].with_name("photo*.png"),
            imgsz=[size, size],
            conf_thres=CONFIDENCE,
            iou_thres=IOU,
            device="cpu",
            save_txt=True,
            save_conf=True,
            nosave=True,
            project=folder,
            name="found",
        )
    labels = [folder / "found/labels" / f"{photo.stem}.txt" for photo in photos]
    return [np.loadtxt(path, ndmin=2) if path.exists() else np.zeros((0, 6)) for path in labels]


def check_package(espalier: Espalier, weights: Path, folder: Path) -> bool:
    torch, backend = import_module("torch"), import_yolov5("models.common").DetectMultiBackend
    path, shape = espalier.export(weights, "package")
    photos, images = espalier.prepare(folder, *shape[2:])
    theirs, ours = backend(str(weights)), backend(str(path))
    with torch.no_grad():
        expected = theirs(torch.from_numpy(images))[0].numpy()
    errors = np.abs(run_onnxruntime(path, images, 1) - expected)
    text, alike = verdict(np.array([errors[..., :4].max(), errors[..., 4:].max()]), (0.05, 1e-4))
    print_row(f"All {expected.shape[1]:,} rows of each photo, in order, against its PyTorch network", text)

    named = ours.names == dict(theirs.names if isinstance(theirs.names, dict) else enumerate(theirs.names))
    named = named and ours.stride == theirs.stride
    print_row("Its loader reads the class names and the stride", "yes" if named else "NO")

    first, second = (
        np.concatenate(package_detections(file, photos, shape[2], espalier.scratch / file.suffix[1:]))
        for file in (weights, path)
    )
    same = first.size > 0 and first.shape == second.shape and np.allclose(first, second, 0, 1.01 / shape[2])
    print_row(
        f"Its `detect` finds the same {len(first)} objects with our file as with the `.pt`", "yes" if same else "NO"
    )
    return alike and named and same


def main() -> None:
    parser = espalier_parser(__doc__)
    add = parser.add_argument
    add("--model", nargs=3, action="append", default=[], metavar=("TITLE", "MODEL", "PHOTOS"), help="a row; repeatable")
    add("--yolov5", nargs=2, type=Path, metavar=("WEIGHTS", "PHOTOS"), help="compare a .pt with the yolov5 package too")
    args = parser.parse_args()
    if not args.model and not args.yolov5:
        parser.error("give --model or --yolov5")
    go_offline()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    agreed = []
    with tempfile.TemporaryDirectory() as scratch:
        espalier = Espalier(args.espalier, Path(scratch))
        if args.model:
            print_heading("Model", "Detections", "ONNX Runtime", "OpenVINO", f"Dynamic batch of {BATCH}", "float16")
        agreed += [check_model(espalier, title, Path(model), Path(photos)) for title, model, photos in args.model]
        if args.yolov5:
            print_heading(f"{args.yolov5[0].name} and the `yolov5` package", "")
            agreed.append(check_package(espalier, *args.yolov5))
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
