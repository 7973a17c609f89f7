"""mAP against pycocotools, and Grad-CAM against PyTorch's autograd."""

import contextlib
import copy
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from compare_setting import (
    SIZE,
    Batch,
    Row,
    Setting,
    load_network,
)
from pycocotools.cocoeval import COCOeval
from torch import Tensor
from torch_blocks import LAYER_NAMES
from yolov5.utils.general import non_max_suppression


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
