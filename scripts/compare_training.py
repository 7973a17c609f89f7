"""Ten training steps against the yolov5 package's loss, optimiser and EMA."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from compare_setting import (
    BATCH,
    BATCHES_AN_EPOCH,
    EPOCHS,
    STEPS,
    Batch,
    Row,
    Setting,
    Tensors,
    give_recipe,
    in_our_terms,
    load_network,
    make_batch,
    relative_error,
    worst,
)
from safetensors.torch import load_file
from torch import Tensor, nn
from yolov5.utils.loss import ComputeLoss
from yolov5.utils.torch_utils import ModelEMA, smart_optimizer


@dataclass
class Training:
    batches: list[Batch]
    log: list[dict[str, Any]]  # as the probe prints it
    gradients: Tensors
    values: Tensors
    average: Tensors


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
