"""What benchmark.py times: for each row of its table, how Espalier and the peers are run."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT
from yolo_copy import write_yolo_copy

OURS = "Espalier"
TRAINING_CLASSES, COCO_CLASSES, ACCURACY_SIZE = 2, 80, 320
AVX2 = {
    "ESPALIER_INSTRUCTIONS": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory_mb: float
    note: str = ""


@dataclass(frozen=True)
class Outcome:
    whole: Measurement  # from the start of the process to its end
    result: Any  # the last JSON object that it printed

    def per_image(self) -> Measurement:
        note = self.result.get("note") or self.result.get("precision", "")
        return Measurement(1 / self.result["images_per_second"], self.whole.memory_mb, note)


Runners = dict[str, Callable[[], Measurement]]


@dataclass(frozen=True)
class Row:
    title: str
    runners: Runners  # ours first
    once: bool = False  # too slow for several rounds


class Rows:
    """Each of the public methods yields rows. Their files go into `scratch`, and what can be kept into `args.work`."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch

    def _run(self, *words: object, settings: dict[str, str] | None = None) -> Outcome:
        command = [str(word) for word in words]
        environment = os.environ | {"OMP_NUM_THREADS": str(self.args.threads)} | (settings or {})
        environment |= dict.fromkeys(("YOLO_CONFIG_DIR", "YOLOV5_CONFIG_DIR"), str(self.args.work))
        with tempfile.TemporaryFile() as out, (self.args.work / "last.log").open("w+", errors="replace") as log:
            start = time.perf_counter()
            with subprocess.Popen(command, cwd=self.scratch, env=environment, stdout=out, stderr=log) as process:
                _, status, usage = os.wait4(process.pid, 0)
                whole = Measurement(time.perf_counter() - start, usage.ru_maxrss / 1024)
            out.seek(0)
            log.seek(0)
            if status:
                raise RunError(f"{shlex.join(command)} failed:\n{log.read()[-3000:]}")
            objects = [line for line in out if line.startswith(b"{")]
        return Outcome(whole, json.loads(objects[-1]) if objects else None)

    def _ours(self, *words: object, settings: dict[str, str] | None = None) -> Outcome:
        return self._run(
            self.args.espalier, *words, "--device", "cpu", "--threads", self.args.threads, "--json", settings=settings
        )

    def _peer(self, function: str, **arguments: object) -> Outcome:
        return self._run(
            self.args.python, ROOT / "scripts/benchmark_peers.py", function, json.dumps(arguments, default=str)
        )

    def _peer_steps(self, function: str, **arguments: object) -> Callable[[], Measurement]:
        return lambda: self._peer(function, size=self.args.size, **arguments).per_image()

    def _bench(self, model: Path, *options: object, settings: dict[str, str] | None = None) -> Measurement:
        outcome = self._ours("bench", model, *options, settings=settings)
        if settings == AVX2 and "avx2" not in outcome.result["device"]:
            raise RunError(f"Espalier was not held to AVX2: it ran on {outcome.result['device']}")
        return outcome.per_image()

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _training(self, setups: list[str], float32: bool = False, avx2: bool = False) -> Iterator[Row]:
        settings = AVX2 if avx2 else None

        def theirs(*options: object) -> Measurement:
            outcome = self._run(self.args.python, self.args.yardstick, *options, settings=settings)
            return replace(outcome.per_image(), note="bf16" if outcome.result.get("bfloat16") else "f32")

        for model, size, batch, steps in (("s", self.args.size, 8, 3), ("n", self.args.size // 2, 16, 10)):
            shape = ["--size", size, "--batch", batch, "--steps", steps]
            ours = [
                *shape,
                "--mode",
                "train",
                "--classes",
                TRAINING_CLASSES,
                "--precision",
                "f32" if float32 else "auto",
            ]
            runners: Runners = {OURS: partial(self._bench, ROOT / f"cfg/yolov5{model}.cfg", *ours, settings=settings)}
            for setup in setups:
                options = ["--model", model, *shape, "--setup", setup, *(["--float32"] if float32 else [])]
                runners[f"PyTorch, `{setup}`"] = partial(theirs, *options)
            held = ", AVX2" if avx2 else ", float32" if float32 else ""
            yield Row(f"Training, YOLOv5{model}, {size}, batch {batch}{held}", runners)

    def train(self) -> Iterator[Row]:
        return self._training(["stock", "tuned"])

    def train_f32(self) -> Iterator[Row]:
        return self._training(["tuned"], float32=True)

    def train_avx2(self) -> Iterator[Row]:
        return self._training(["tuned"], float32=True, avx2=True)

    def _darknet(self, classes: int, train: bool) -> Runners:
        library = self.args.darknet
        return (
            {"darknet": self._peer_steps("darknet", library=library, classes=classes, train=train)} if library else {}
        )

    def train_packages(self) -> Iterator[Row]:
        options = ["--mode", "train", "--size", self.args.size, "--batch", 8, "--classes", TRAINING_CLASSES]
        runners: Runners = {OURS: partial(self._bench, ROOT / "cfg/yolov5s.cfg", *options)}
        for package in ("yolov5", "ultralytics"):
            runners[f"`{package}`"] = self._peer_steps(f"{package}_step", batch=8, classes=TRAINING_CLASSES)
        runners |= self._darknet(TRAINING_CLASSES, train=True)
        yield Row(f"Training, YOLOv5s, {self.args.size}, batch 8", runners, once=True)

    def _score(self, model: Path, data: Path, *options: object) -> str:
        scores = self._ours("eval", model, data, *options).result
        return f"{scores['map50']:.3f} / {scores['map50_95']:.3f}"

    def _our_run(self, data: Path, split: str) -> Measurement:
        out = self._folder() / "run"
        options = ["--weights", self.args.weights, "--size", ACCURACY_SIZE, "--recipe", self.args.recipe, "--out", out]
        whole = self._ours("train", ROOT / "cfg/yolov5n.cfg", data, *options).whole
        return replace(whole, note=f"mAP {self._score(out / 'best.safetensors', data, '--split', split)}")

    def _their_run(self, data: Path, split: str, epochs: int) -> Measurement:
        out, images = self._folder(), self._run(self.args.espalier, "check", data, "--json").result["images"]
        if not {"train", "val"} <= {image.get("split") for image in images}:
            raise RunError(f"{data} needs a training and a validation split; see `espalier split`")
        copy = write_yolo_copy(images, out / "data")
        run = self._peer(
            "yolov5_train", weights=self.args.weights, data=copy, epochs=epochs, size=ACCURACY_SIZE, out=out
        )
        try:
            score = self._score(run.result["model"], data, "--split", split, "--size", ACCURACY_SIZE)
        except RunError as error:  # the time is still worth keeping
            print(error, file=sys.stderr)
            score = "unknown"
        return replace(run.whole, note=f"{epochs} epochs, mAP {score}")

    def accuracy(self) -> Iterator[Row]:
        for data, epochs, split in self.args.train:
            ours, theirs = partial(self._our_run, data, split), partial(self._their_run, data, split, epochs)
            yield Row(f"A whole run on {data.name}, scored on {split}", {OURS: ours, "`yolov5`": theirs}, once=True)

    def _onnx(self, classes: int) -> Path:
        path: Path = self.args.work / f"yolov5s-{self.args.size}-{classes}.onnx"
        if not path.exists():
            self._peer("export_onnx", path=path, size=self.args.size, classes=classes)
        return path

    def _openvino(self, classes: int, float32: bool = False) -> Callable[[], Measurement]:
        return self._peer_steps("openvino", path=self._onnx(classes), steps=40, float32=float32)

    def _infer(self, model: Path, *options: object) -> Callable[[], Measurement]:
        return partial(self._bench, model, "--size", self.args.size, "--steps", 50, *options)

    def infer(self) -> Iterator[Row]:
        for float32 in (False, True):
            ours = self._infer(ROOT / "cfg/yolov5s.cfg", "--precision", "f32" if float32 else "auto")
            title = f"Inference, YOLOv5s, {self.args.size}{', float32' if float32 else ''}"
            yield Row(title, {OURS: ours, "OpenVINO": self._openvino(COCO_CLASSES, float32)})

    def infer_packages(self) -> Iterator[Row]:
        runners = {
            OURS: self._infer(ROOT / "cfg/yolov5s.cfg"),
            "ONNX Runtime": self._peer_steps("onnxruntime", path=self._onnx(COCO_CLASSES), steps=20),
            "`yolov5`": self._peer_steps("yolov5_infer", classes=COCO_CLASSES, steps=10),
            "`ultralytics`": self._peer_steps("ultralytics_infer", steps=10),
        }
        yield Row(
            f"Inference, YOLOv5s, {self.args.size}", runners | self._darknet(COCO_CLASSES, train=False), once=True
        )

    def _quantized(self, title: str, *models: Path) -> Row:
        """`models` lead from the dense one to the one to quantize."""
        data, quantized = self.args.data, self._folder() / "int8.safetensors"
        self._ours("quantize", models[-1], "--data", data, "--out", quantized)
        scores = [f"{self._ours('eval', model, data).result['map50']:.3f}" for model in (*models, quantized)]
        note, ours = f"int8, mAP50 {' to '.join(scores)}", self._infer(quantized)
        classes = len(self._run(self.args.espalier, "info", models[0], "--json").result["classes"])
        runners = {OURS: lambda: replace(ours(), note=note), "OpenVINO, dense": self._openvino(classes)}
        return Row(f"Inference, YOLOv5s, {self.args.size}, {title}", runners)

    def int8(self) -> Iterator[Row]:
        yield self._quantized("quantized", self.args.model)

    def pruned(self) -> Iterator[Row]:
        pruned = self.args.pruned or self._folder() / "pruned.safetensors"
        if not self.args.pruned:
            self._ours("prune", self.args.model, "--speedup", 2, "--data", self.args.data, "--out", pruned)
        yield self._quantized(
            f"pruned{'' if self.args.pruned else ' (not fine-tuned)'}, quantized", self.args.model, pruned
        )

    def _our_detection(self, draw: bool) -> Measurement:
        inputs = [self.args.weights, self.args.photo]
        runs = [self._ours("detect", *inputs, *(["--out", self._folder()] if draw else [])).whole for _ in range(9)]
        return replace(runs[0], seconds=statistics.median(run.seconds for run in runs))

    def _their_detection(self, draw: bool) -> Measurement:
        return self._peer("yolov5_detect", weights=self.args.weights, photo=self.args.photo, draw=draw).whole

    def detect(self) -> Iterator[Row]:
        self._their_detection(draw=True)  # brings its files into the page cache
        for draw in (False, True):
            runners: Runners = {
                OURS: partial(self._our_detection, draw),
                "`yolov5`": partial(self._their_detection, draw),
            }
            yield Row(f"`detect`, YOLOv5n, one photo{', drawn' if draw else ''}, from process start", runners)


# In the table's order, each with the options that it needs.
GROUPS: dict[str, tuple[Callable[[Rows], Iterator[Row]], list[str]]] = {
    "train": (Rows.train, ["yardstick"]),
    "train-f32": (Rows.train_f32, ["yardstick"]),
    "train-avx2": (Rows.train_avx2, ["yardstick"]),
    "train-packages": (Rows.train_packages, []),
    "accuracy": (Rows.accuracy, ["train", "weights"]),
    "infer": (Rows.infer, []),
    "infer-packages": (Rows.infer_packages, []),
    "int8": (Rows.int8, ["model", "data"]),
    "pruned": (Rows.pruned, ["model", "data"]),
    "detect": (Rows.detect, ["weights", "photo"]),
}
