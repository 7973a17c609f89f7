#!/usr/bin/env python3
"""Compare Espalier, in float32, with the yolov5 package, PyTorch's autograd and pycocotools.

Prints a table, and exits with status 1 if any row is outside its limit. docs/verification.md explains the rows.
"""

import argparse
import contextlib
import copy
import io
import json
import logging
import os
import re
import struct
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The peers read these as they are imported. Nothing here needs the network.
os.environ.update(YOLO_OFFLINE="true", HF_HUB_OFFLINE="1", YOLOv5_AUTOINSTALL="false")
warnings.simplefilter("ignore")
logging.disable(logging.INFO)

import numpy as np  # noqa: E402
import torch  # noqa: E402
import yaml  # type: ignore[import-untyped]  # noqa: E402
import yolov5  # noqa: E402
from PIL import Image  # noqa: E402
from pycocotools.coco import COCO  # noqa: E402
from pycocotools.cocoeval import COCOeval  # noqa: E402
from safetensors import safe_open  # noqa: E402
from safetensors.torch import load_file, save  # noqa: E402
from torch import Tensor, nn  # noqa: E402
from torch_blocks import LAYER_NAMES, ROOT, splice  # noqa: E402
from yolov5.models.yolo import DetectionModel  # noqa: E402
from yolov5.utils.general import non_max_suppression  # noqa: E402
from yolov5.utils.loss import ComputeLoss  # noqa: E402
from yolov5.utils.torch_utils import ModelEMA, smart_optimizer  # noqa: E402

PACKAGE = Path(yolov5.__file__).parent
SIZE, BATCH = 256, 4
# Short epochs, so that ten steps cross the warm-up's growing accumulation and the end of an epoch.
STEPS, EPOCHS, BATCHES_AN_EPOCH = 10, 4, 8

Tensors = dict[str, Tensor]


@dataclass
class Row:
    name: str
    measure: str
    value: float
    limit: float
    at_least: bool = False

    def agrees(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def __str__(self) -> str:
        value = f"{self.value:.6f}" if self.at_least else f"{self.value:.2g}"
        limit = f"{'>=' if self.at_least else '<='} {self.limit:g}"
        return table_line(self.name, self.measure, value, limit, "yes" if self.agrees() else "NO")


@dataclass
class Batch:
    pixels: Tensor  # bytes, NHWC
    labels: Tensor  # rows of image, class, left, top, right, bottom

    def images(self) -> Tensor:
        return self.pixels.permute(0, 3, 1, 2).contiguous().float() / 255

    def targets(self) -> Tensor:
        low, high = self.labels[:, 2:4] / SIZE, self.labels[:, 4:] / SIZE
        return torch.cat((self.labels[:, :2], (low + high) / 2, high - low), 1)

    def packed(self) -> bytes:
        targets = [struct.pack("4f2i", *box, int(kind), int(image)) for image, kind, *box in self.labels.tolist()]
        return self.pixels.numpy().tobytes() + struct.pack("i", len(targets)) + b"".join(targets)


@dataclass
class Setting:
    weights: Path
    annotations: Path
    build: Path
    scratch: Path
    coco: Any

    def photo(self, image_id: int) -> Any:
        return Image.open(self.annotations.parent / "images" / self.coco.imgs[image_id]["file_name"]).convert("RGB")

    def run(self, program: str, *arguments: object) -> list[Any]:
        """The lines of JSON that one of our programs prints."""
        words = [str(word.resolve() if isinstance(word, Path) else word) for word in (self.build / program, *arguments)]
        done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{program} {arguments[0]} failed with status {done.returncode}:\n{done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def probe(self, mode: str, weights: Path, batches: list[Batch]) -> list[Any]:
        plan = struct.pack("5i", SIZE, BATCH, len(batches), EPOCHS, BATCHES_AN_EPOCH)
        (self.scratch / "batches.bin").write_bytes(plan + b"".join(batch.packed() for batch in batches))
        return self.run("probe", mode, weights, self.scratch)


def table_line(name: str, measure: str, value: str, limit: str, verdict: str) -> str:
    return f"| {name:<50} | {measure:<31} | {value:>8} | {limit:<9} | {verdict:<6} |"


def relative_error(ours: Tensor, theirs: Tensor) -> float:
    return float((ours.double() - theirs.double()).norm() / theirs.double().norm())


def worst(errors: list[float]) -> float:
    return float(np.max(errors))  # unlike max(), this keeps a NaN


def load_network(path: Path) -> Any:
    checkpoint = torch.load(path, map_location="cpu", weights_only=False)
    network = (checkpoint.get("ema") or checkpoint["model"]).float().requires_grad_(True)
    for module in network.modules():
        if isinstance(module, nn.Upsample):
            module.recompute_scale_factor = None  # absent from files that older PyTorch saved
    return network.eval()


def make_batch(setting: Setting, network: Any, index: int) -> Batch:
    """Photos stretched to a square. Boxes lie on quarter pixels, so that both sides get the same numbers."""
    names = list(network.names.values() if isinstance(network.names, dict) else network.names)
    ids = sorted(setting.coco.imgs)
    pixels, labels = [], []
    for place in range(BATCH):
        image_id = ids[(index * BATCH + place) % len(ids)]
        photo = setting.photo(image_id)
        pixels.append(np.asarray(photo.resize((SIZE, SIZE))))
        for label in setting.coco.imgToAnns[image_id]:
            x, y, width, height = label["bbox"]
            box = np.round(np.array([x, y, x + width, y + height]) / (photo.size * 2) * SIZE * 4) / 4
            if not label.get("iscrowd") and (box[2:] > box[:2]).all():
                labels.append([place, names.index(setting.coco.cats[label["category_id"]]["name"]), *box])
    return Batch(torch.from_numpy(np.stack(pixels)), torch.tensor(labels, dtype=torch.float32).reshape(-1, 6))


def in_our_terms(tensors: Tensors) -> Tensors:
    """With our names, and with weights in our order of axes."""
    result = {}
    for name, tensor in tensors.items():
        _, layer, rest = name.split(".", 2)
        if tensor.is_floating_point() and rest != "anchors":
            moved = tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor
            ours = rest if rest.startswith("attend32.") else f"{LAYER_NAMES[int(layer)]}.{rest}"
            result[ours] = moved.detach().clone()
    return result


def compare_heads(setting: Setting, weights: Path, batch: Batch, title: str, limit: float, network: Any = None) -> Row:
    setting.probe("heads", weights, [batch])
    with torch.no_grad():
        heads = (network or load_network(weights))(batch.images())[1]
    errors = []
    for level, head in enumerate(heads):
        ours = torch.from_numpy(np.fromfile(setting.scratch / f"head{level}.f32", np.float32))
        errors.append(float((ours - head.permute(0, 2, 3, 1, 4).flatten()).abs().max()))
    return Row(title, "largest difference of a logit", worst(errors), limit)


def take_statistics(network: Any, batch: Batch) -> None:
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(batch.images())


def check_heads(setting: Setting) -> Iterator[Row]:
    batch = make_batch(setting, load_network(setting.weights), 0)
    yield compare_heads(setting, setting.weights, batch, "head outputs", 1e-3)

    # An unfinished v7 checkpoint of another shape: four levels, three classes, and an average unlike the model.
    torch.manual_seed(0)
    model, average = (DetectionModel(str(PACKAGE / "models/hub/yolov5n6.yaml"), nc=3) for _ in range(2))
    take_statistics(average, batch)
    path = setting.scratch / "p6.pt"
    torch.save({"model": model.half(), "ema": average.half(), "best_fitness": np.array([0.5])}, path)
    yield compare_heads(
        setting, path, batch, "head outputs, a random YOLOv5n6 checkpoint", 1e-2
    )  # such weights amplify rounding


@dataclass
class Training:
    batches: list[Batch]
    log: list[dict[str, Any]]  # as the probe prints it
    gradients: Tensors
    values: Tensors
    average: Tensors


def give_recipe(network: Any) -> Any:
    """Gives it the package's default hyperparameters with scaled gains, and returns them unscaled."""
    recipe = yaml.safe_load((PACKAGE / "data/hyps/hyp.scratch-low.yaml").read_text())
    head = network.model[-1]
    scales = {"box": 1, "obj": (SIZE / 640) ** 2, "cls": head.nc / 80}
    network.hyp = recipe | {term: recipe[term] * scale * 3 / head.nl for term, scale in scales.items()}
    return recipe


def train_reference(setting: Setting) -> Training:
    """The package's network, loss, optimiser and EMA. Its loop cannot be called, so the schedule is restated here.

    It runs in float64, so that the only rounding errors measured are ours.
    """
    network = load_network(setting.weights).double().train()
    recipe = give_recipe(network)
    decay = recipe["weight_decay"] * BATCH * round(64 / BATCH) / 64
    optimizer = smart_optimizer(network, "SGD", recipe["lr0"], recipe["momentum"], decay)
    compute_loss, average = ComputeLoss(network), ModelEMA(network)
    result = Training([], [], {}, {}, {})
    last_step = -1
    while average.updates < STEPS:
        position = len(result.batches)
        epoch, index = divmod(position, BATCHES_AN_EPOCH)
        warm = min(position / max(recipe["warmup_epochs"] * BATCHES_AN_EPOCH, 100), 1)
        rate = recipe["lr0"] * (1 + (recipe["lrf"] - 1) * epoch / EPOCHS)
        for group, start in zip(optimizer.param_groups, (recipe["warmup_bias_lr"], 0, 0), strict=True):
            group["lr"] = start + (rate - start) * warm
            group["momentum"] = recipe["warmup_momentum"] + (recipe["momentum"] - recipe["warmup_momentum"]) * warm
        if index == 0 or last_step == position - 1:
            optimizer.zero_grad()
        batch = make_batch(setting, network, position)
        loss, terms = compute_loss(network(batch.images().double()), batch.targets().double())
        loss.backward()
        if position == 0:
            result.gradients = in_our_terms({name: value.grad for name, value in network.named_parameters()})
        line = {"losses": terms.tolist(), "stepped": position - last_step >= round(1 + (64 / BATCH - 1) * warm)}
        if line["stepped"]:
            line["norm"] = float(nn.utils.clip_grad_norm_(network.parameters(), 10.0))
            optimizer.step()
            average.update(network)
            last_step = position
        result.batches.append(batch)
        result.log.append(line)
    result.values, result.average = in_our_terms(network.state_dict()), in_our_terms(average.ema.state_dict())
    return result


def compare_logs(ours: list[Any], theirs: list[Any]) -> Iterator[Row]:
    losses = np.diff([[0, 0, 0]] + [line["losses"] for line in ours], axis=0)
    errors = np.abs(losses / [line["losses"] for line in theirs] - 1)
    for term, error in zip(("box", "objectness", "class"), errors[0], strict=True):
        yield Row(f"{term} loss", "relative difference", error, 1e-4)
    yield Row(f"losses of all {len(ours)} batches", "worst relative difference", errors.max(), 1e-3)
    pairs = list(zip(ours, theirs, strict=True))
    misplaced = sum(a["stepped"] != b["stepped"] for a, b in pairs)
    yield Row(f"batches on which the {STEPS} steps fall", "number that differ", misplaced, 0)
    norms = [(a["norm"], b["norm"]) for a, b in pairs if b["stepped"]]
    title = f"gradient norms ({sum(norm > 10 for _, norm in norms)} of {STEPS} are clipped)"
    yield Row(title, "worst relative difference", worst([abs(a / b - 1) for a, b in norms]), 1e-3)


def check_training(setting: Setting) -> Iterator[Row]:
    theirs = train_reference(setting)
    yield from compare_logs(setting.probe("train", setting.weights, theirs.batches), theirs.log)
    gradients, values, average = (
        load_file(setting.scratch / f"{name}.safetensors") for name in ("gradients", "values", "average")
    )
    # Where two values in a pooling window all but tie, rounding picks the winner, and that moves every gradient before.
    names = list(theirs.gradients)
    pooling = names.index("pool32.cv2.conv.weight")
    for place, part, limit in (("after", names[pooling:], 1e-4), ("before", names[:pooling], 1e-2)):
        error = worst([relative_error(gradients[name], theirs.gradients[name]) for name in part])
        yield Row(f"gradients of the {len(part)} tensors {place} the pooling", "worst relative error", error, limit)

    # Changes are compared, not values: ten steps move the values so little that they would agree regardless.
    start = in_our_terms(load_network(setting.weights).state_dict())

    def change(after: Tensors, before: Tensors, pattern: str) -> Tensor:
        return torch.cat([(after[name] - before[name]).flatten() for name in start if re.search(pattern, name)])

    kinds = {
        "weights": r"(?<!bn)\.weight",
        "BN gammas": r"bn\.weight",
        "biases": r"\.bias",
        "BN running means": "running_mean",
        "BN running variances": "running_var",
    }
    for title, pattern in kinds.items():
        error = relative_error(change(values, start, pattern), change(theirs.values, start, pattern))
        limit = 5e-3 if title == "BN gammas" else 1e-3  # large values that barely move: float32 rounds the change
        yield Row(f"change over {STEPS} steps: {title}", "relative error", error, limit)
    error = relative_error(change(average, values, ""), change(theirs.average, theirs.values, ""))
    yield Row("the EMA's distance from the model", "relative error", error, 1e-2)


def write_as_ours(setting: Setting, network: Any, cfg: str) -> Path:
    path, variant = setting.scratch / "built.safetensors", setting.scratch / "variant.cfg"
    multiples = "".join(f"{key}={network.yaml[key]}\n" for key in ("depth_multiple", "width_multiple"))
    variant.write_text(f"[net]\nbase={ROOT / 'cfg' / cfg}.cfg\n{multiples}")
    setting.run("probe", "build", variant, setting.scratch)
    with safe_open(path, "pt") as built:
        metadata = built.metadata() | {"checksum": "crc32:00000000"}
    content = save({name: value.contiguous() for name, value in in_our_terms(network.state_dict()).items()}, metadata)
    path.write_bytes(content.replace(b"crc32:00000000", b"crc32:%08x" % zlib.crc32(content), 1))
    return path


def compare_variant(setting: Setting, cfg: str, parts: dict[str, str]) -> Iterator[Row]:
    torch.manual_seed(0)
    network = splice(load_network(setting.weights), cfg)
    batch = make_batch(setting, network, 0)
    take_statistics(network, batch)
    path = write_as_ours(setting, network, cfg)
    yield compare_heads(setting, path, batch, f"{cfg}: head outputs", 1e-3, network.eval())
    give_recipe(network.double().train())
    ComputeLoss(network)(network(batch.images().double()), batch.targets().double())[0].backward()
    theirs = in_our_terms({name: value.grad for name, value in network.named_parameters()})
    theirs.pop("attend32.conv1.bias", None)  # the BN after it makes this gradient zero
    setting.probe("train", path, [batch])
    ours = load_file(setting.scratch / "gradients.safetensors")
    for title, pattern in (parts | {"all": ""}).items():
        errors = [relative_error(ours[name], theirs[name]) for name in theirs if re.search(pattern, name)]
        yield Row(f"{cfg}: gradients, {title} ({len(errors)})", "worst relative error", worst(errors), 1e-2)


def compare_older_release(setting: Setting) -> Row:
    """A checkpoint with the modules and activations of v3."""
    described = yaml.safe_load((PACKAGE / "models/yolov5n.yaml").read_text().replace("C3", "BottleneckCSP"))
    described["backbone"][0] = [-1, 1, "Focus", [64, 3]]
    described["backbone"][8:] = [[-1, 1, "SPP", [1024, [5, 9, 13]]], [-1, 3, "BottleneckCSP", [1024, False]]]
    torch.manual_seed(0)
    network = DetectionModel(described)
    for module in list(network.modules()):
        if hasattr(module, "act"):
            module.act = nn.Hardswish() if hasattr(module, "conv") else nn.LeakyReLU(0.1)
    batch = make_batch(setting, load_network(setting.weights), 0)
    take_statistics(network, batch)
    torch.save({"model": network}, setting.scratch / "v3.pt")
    return compare_heads(setting, setting.scratch / "v3.pt", batch, "head outputs, Focus, SPP and BottleneckCSP", 1e-2)


def check_blocks(setting: Setting) -> Iterator[Row]:
    yield from compare_variant(setting, "orchard", {"SE": "attend32"})
    yield from compare_variant(setting, "zanthoxylum", {"attention": "attend32", "DCNv2": r"reduce\d+\.conv"})
    yield from compare_variant(setting, "zanthoxylum-dcn-backbone", {})
    yield compare_older_release(setting)


def check_map(setting: Setting, expected: list[float] | None) -> Iterator[Row]:
    path = setting.scratch / "detections.json"
    options = ("--precision", "f32", "--save-detections", path, "--json")
    (ours,) = setting.run("espalier", "eval", setting.weights, setting.annotations, *options)
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(copy.deepcopy(setting.coco), setting.coco.loadRes(str(path)), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    figures = {"mAP50": ours["map50"], "mAP50-95": ours["map50_95"]}
    for (title, figure), theirs in zip(figures.items(), (scorer.stats[1], scorer.stats[0]), strict=True):
        yield Row(f"{title} {figure:.4f} against pycocotools", "difference", abs(figure - theirs), 0.001)
    for (title, figure), theirs in zip(figures.items(), expected or (), strict=False):
        yield Row(f"{title} {figure:.4f} against YOLOv5's {theirs:.3f}", "difference", abs(figure - theirs), 0.01)


def reference_maps(network: Any, photo: Any, layer: str | None) -> list[Tensor]:
    """One map for each detection, best first, at a named layer or at the input of the detection's head."""
    outputs: list[Tensor] = []
    hooks = [module.register_forward_hook(lambda _, __, output: outputs.append(output)) for module in network.model]
    predictions, heads = network(Batch(torch.from_numpy(np.array(photo))[None], torch.empty(0)).images())
    for hook in hooks:
        hook.remove()
    # A last column says where each detection came from. NMS takes it for a mask coefficient, and carries it along
    # multiplied by the objectness.
    rows = torch.arange(predictions.shape[1]).view(1, -1, 1)
    numbered = torch.cat((predictions, (rows + 0.5) / predictions[..., 4:5]), 2).detach()
    level_ends = np.cumsum([head[..., 0].numel() for head in heads])
    maps = []
    for *_, kind, row in non_max_suppression(numbered, nm=1)[0].int().tolist():
        level = int(np.searchsorted(level_ends, row, side="right"))
        watched = outputs[LAYER_NAMES.index(layer) if layer else network.model[-1].f[level]]
        score = predictions[0, row, 4] * predictions[0, row, 5 + kind]
        (gradient,) = torch.autograd.grad(score, watched, retain_graph=True)
        maps.append((gradient.mean((2, 3), keepdim=True) * watched.detach()).sum(1)[0].relu())
    return maps


def correlation(ours: Tensor, theirs: Tensor) -> float:
    if ours.shape != theirs.shape:
        return 0
    return 1 if not ours.any() and not theirs.any() else float(np.corrcoef(ours.flatten(), theirs.flatten())[0, 1])


def check_gradcam(setting: Setting) -> Iterator[Row]:
    # Saved without loss at the input's own size, so that neither side resizes or pads.
    ids = sorted(setting.coco.imgs)[:16]
    photos = {setting.scratch / f"{number}.png": setting.photo(number).resize((SIZE, SIZE * 3 // 4)) for number in ids}
    for path, photo in photos.items():
        photo.save(path)
    network = load_network(setting.weights)
    for layer in (None, "stage8"):
        options = ["--size", SIZE, "--precision", "f32", "--per", "detection", "--json"]
        options += ["--out", setting.scratch / (layer or "heads"), *(["--layer", layer] if layer else [])]
        lines = setting.run("espalier", "gradcam", setting.weights, *photos, *options)
        correlations: list[float] = []
        for line, photo in zip(lines, photos.values(), strict=True):
            ours = [torch.from_numpy(np.load(entry["array"])) for entry in line["maps"]]
            theirs = reference_maps(network, photo, layer)
            correlations += list(map(correlation, ours, theirs)) if len(ours) == len(theirs) else [0]
        title = f"Grad-CAM of {len(correlations)} detections at {layer or 'their head inputs'}"
        yield Row(title, "lowest correlation", float(np.min(correlations or [0])), 0.99, at_least=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="an official P5 file, such as yolov5n.pt; PyTorch will unpickle it")
    parser.add_argument("annotations", type=Path, help="a COCO JSON file, with its photos in images/ beside it")
    parser.add_argument("--expected-map", type=float, nargs=2, metavar=("MAP50", "MAP50_95"), help="YOLOv5's own")
    parser.add_argument("--build", default="build", help="the build folder, inside the repository (default: build)")
    parser.add_argument("--only", choices=("heads", "training", "blocks", "map", "gradcam"))
    arguments = parser.parse_args()
    targets = [f"BUILD={arguments.build}", "all", f"{arguments.build}/probe"]
    subprocess.run(["make", "-f", "Makefile", "-f", "scripts/probe.mk", *targets], cwd=ROOT, stdout=2, check=True)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(arguments.annotations)
    print(table_line("Compared", "Measure", "Measured", "Limit", "Agrees"))
    print("|---|---|---|---|---|")
    agreed = True
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(arguments.weights, arguments.annotations, ROOT / arguments.build, Path(scratch), coco)
        checks = {
            "heads": check_heads(setting),
            "training": check_training(setting),
            "blocks": check_blocks(setting),
            "map": check_map(setting, arguments.expected_map),
            "gradcam": check_gradcam(setting),
        }
        for name in [arguments.only] if arguments.only else checks:
            for row in checks[name]:
                print(row, flush=True)
                agreed &= bool(row.agrees())
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
