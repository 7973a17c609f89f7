"""What the checks of compare_with_references.py share: their inputs, batches, and rows of results."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml  # type: ignore[import-untyped]
import yolov5
from harness import ROOT, run
from PIL import Image
from torch import Tensor, nn
from torch_blocks import LAYER_NAMES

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

    def cells(self) -> list[str]:
        value = f"{self.value:.6f}" if self.at_least else f"{self.value:.2g}"
        limit = f"{'>=' if self.at_least else '<='} {self.limit:g}"
        return [self.name, self.measure, value, limit, "yes" if self.agrees() else "NO"]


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
        words = [word.resolve() if isinstance(word, Path) else word for word in (self.build / program, *arguments)]
        return [json.loads(line) for line in run(*words, folder=ROOT).splitlines()]

    def probe(self, mode: str, weights: Path, batches: list[Batch]) -> list[Any]:
        plan = struct.pack("5i", SIZE, BATCH, len(batches), EPOCHS, BATCHES_AN_EPOCH)
        (self.scratch / "batches.bin").write_bytes(plan + b"".join(batch.packed() for batch in batches))
        return self.run("probe", mode, weights, self.scratch)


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


def give_recipe(network: Any) -> Any:
    """Gives it the package's default hyperparameters with scaled gains, and returns them unscaled."""
    recipe = yaml.safe_load((PACKAGE / "data/hyps/hyp.scratch-low.yaml").read_text())
    head = network.model[-1]
    scales = {"box": 1, "obj": (SIZE / 640) ** 2, "cls": head.nc / 80}
    network.hyp = recipe | {term: recipe[term] * scale * 3 / head.nl for term, scale in scales.items()}
    return recipe
