"""Head outputs against the yolov5 package, and the papers' modules, with their gradients, against PyTorch."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml  # type: ignore[import-untyped]
from compare_setting import (
    PACKAGE,
    Batch,
    Row,
    Setting,
    give_recipe,
    in_our_terms,
    load_network,
    make_batch,
    relative_error,
    worst,
)
from harness import ROOT
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn
from torch_blocks import splice
from yolov5.models.yolo import DetectionModel
from yolov5.utils.loss import ComputeLoss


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
    # Such weights amplify rounding.
    yield compare_heads(setting, path, batch, "head outputs, a random YOLOv5n6 checkpoint", 1e-2)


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
