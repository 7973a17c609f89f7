"""The papers' modules in PyTorch, spliced into a network of the yolov5 package, to compare Espalier's with."""

import re
from typing import Any

import torch
from harness import ROOT
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

LAYER_NAMES = re.findall(r"^name=(\w+)", (ROOT / "cfg/yolov5.cfg").read_text(), re.MULTILINE)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, channels // 16, 1, bias=False)
        self.fc2 = nn.Conv2d(channels // 16, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Any:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class CoordinateAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.conv1 = nn.Conv2d(channels, hidden, 1)
        self.bn1 = nn.BatchNorm2d(hidden, eps=0.001, momentum=0.03)
        self.conv_h, self.conv_w = nn.Conv2d(hidden, channels, 1), nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Any:
        strip = torch.cat((x.mean(3), x.mean(2)), 2).unsqueeze(3)
        strip = nn.functional.hardswish(self.bn1(self.conv1(strip)))
        rows, columns = strip[:, :, : x.shape[2]], strip[:, :, x.shape[2] :].transpose(2, 3)
        return x * self.conv_h(rows).sigmoid() * self.conv_w(columns).sigmoid()


class Deformable(nn.Module):
    """A 3x3 convolution made DCNv2. Its offsets start at random, so that taps land between pixels."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.weight, self.stride = nn.Parameter(2 * plain.weight.detach()), plain.stride
        self.offset = nn.Conv2d(plain.in_channels, 27, 3, plain.stride, 1)

    def forward(self, x: Tensor) -> Any:
        moves, logits = self.offset(x).split((18, 9), 1)
        return deform_conv2d(x, moves, self.weight, stride=self.stride, padding=(1, 1), mask=logits.sigmoid())


def add_attention(network: Any, after: str, block: Any) -> None:
    """As a part of the layer before it, named attend32, so that no layer's number changes."""
    layer = network.model[LAYER_NAMES.index(after)]
    layer.attend32 = block(layer.cv3.bn.num_features if hasattr(layer, "cv3") else layer.cv2.bn.num_features)
    layer.register_forward_hook(lambda module, _, output: module.attend32(output))


def make_deformable(network: Any, layers: list[str]) -> None:
    for layer in layers:
        for unit in list(network.model[LAYER_NAMES.index(layer)].modules()):
            if getattr(getattr(unit, "conv", None), "kernel_size", None) == (3, 3):
                unit.conv = Deformable(unit.conv)


def splice(network: Any, cfg: str) -> Any:
    """Changes a YOLOv5 as cfg/NAME.cfg does."""
    if cfg == "orchard":
        add_attention(network, "pool32", SqueezeExcitation)
    elif cfg == "zanthoxylum":
        add_attention(network, "stage32", CoordinateAttention)
        make_deformable(network, ["reduce16", "reduce32"])
    elif cfg == "zanthoxylum-dcn-backbone":
        make_deformable(network, LAYER_NAMES[1:9])
    return network
