#!/usr/bin/env python3
"""Runs one peer of benchmark.py in a process of its own: benchmark_peers.py FUNCTION JSON_OF_ITS_ARGUMENTS.

It prints what the function returns as JSON, and writes its files into the current folder. Each function imports only
its own peer, since some are timed from the start of the process.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmark_darknet import yolov5s_cfg
from offline import go_offline, import_yolov5

THREADS = len(os.sched_getaffinity(0))
LABELS_PER_IMAGE = 16

Result = dict[str, Any]


def time_steps(step: Callable[[], object], steps: int, warm_up: int, batch: int = 1) -> Result:
    seconds = []
    for _ in range(warm_up + steps):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return {"images_per_second": batch / statistics.median(seconds[warm_up:])}


def import_torch() -> Any:
    """Call after importing a package of Ultralytics, which would leave one core idle."""
    torch = import_module("torch")
    torch.set_num_threads(THREADS)
    return torch


def noise(size: int) -> Any:
    return import_module("numpy").random.default_rng(0).random((1, 3, size, size), "float32")


def settled(network: Any) -> Any:
    """Gives the batch norms true statistics. Without them a random network's values dwindle, and denormals are slow."""
    torch = import_torch()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(2, 3, 128, 128))
    return network.eval()


def yolov5s(classes: int) -> Any:
    models = import_yolov5("models.yolo")
    return models.DetectionModel(str(Path(models.__file__).with_name("yolov5s.yaml")), nc=classes)


def export_onnx(path: str, size: int, classes: int) -> Result:
    network, torch = settled(yolov5s(classes)).fuse(), import_torch()
    head, image = network.model[-1], torch.from_numpy(noise(size))
    head.export, head.inplace = True, False
    with torch.no_grad():
        network(image)  # makes the grids, which then export as constants
        torch.onnx.export(network, image, "unfinished.onnx", opset_version=17, dynamo=False)
    Path("unfinished.onnx").replace(path)
    return {}


def openvino(path: str, size: int, steps: int, float32: bool) -> Result:
    library = import_module("openvino")
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    model = library.Core().compile_model(
        path, "CPU", settings | ({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {})
    )
    request = model.create_infer_request()
    request.get_input_tensor().data[:] = noise(size)
    precision = model.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return time_steps(lambda: request.infer(share_outputs=True), steps, 10) | {"note": precision}


def onnxruntime(path: str, size: int, steps: int) -> Result:
    library = import_module("onnxruntime")
    options = library.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = library.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: noise(size)}
    return time_steps(lambda: session.run(None, inputs), steps, 3) | {"note": "f32"}


def yolov5_infer(size: int, classes: int, steps: int) -> Result:
    network, torch = settled(yolov5s(classes)).fuse(), import_torch()
    image = torch.from_numpy(noise(size))
    with torch.inference_mode():
        return time_steps(lambda: network(image), steps, 3) | {"note": "f32"}


def ultralytics_infer(size: int, steps: int) -> Result:
    model = import_module("ultralytics").YOLO("yolov5s.yaml")
    settled(model.model)
    image = import_torch().from_numpy(noise(size))
    model.predict(image, device="cpu", conf=1.0, verbose=False)
    import_torch()
    times = [model.predict(image, conf=1.0, verbose=False)[0].speed["inference"] for _ in range(2 + steps)]
    return {"images_per_second": 1e3 / statistics.median(times[2:]), "note": "f32, with its anchor-free head"}


def time_training(network: Any, average: Any, loss: Callable[[Any, Any], Any], size: int, batch: int) -> Result:
    """A step as `espalier bench` takes it. `loss` gets the images, and labels as rows of image, class and box."""
    torch = import_torch()
    images, labels = torch.rand(batch, 3, size, size), torch.zeros(batch * LABELS_PER_IMAGE, 6)
    labels[:, 0] = torch.arange(len(labels)) // LABELS_PER_IMAGE
    labels[:, 2:4].uniform_(0.25, 0.75)
    labels[:, 4:].uniform_(0.02, 0.35)
    optimiser = torch.optim.SGD(network.train().parameters(), 1e-4, momentum=0.937, nesterov=True)

    def step() -> None:
        loss(images, labels)[0].sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        average.update(network)

    return time_steps(step, 2, 1, batch)


def yolov5_step(size: int, batch: int, classes: int) -> Result:
    network = yolov5s(classes)
    recipe = Path(import_yolov5("models.yolo").__file__).parents[1] / "data/hyps/hyp.scratch-low.yaml"
    network.hyp = import_module("yaml").safe_load(recipe.read_text())
    loss, average = (
        import_yolov5("utils.loss").ComputeLoss(network),
        import_yolov5("utils.torch_utils").ModelEMA(network),
    )
    return time_training(network, average, lambda x, labels: loss(network(x), labels), size, batch) | {"note": "f32"}


def ultralytics_step(size: int, batch: int, classes: int) -> Result:
    network = import_module("ultralytics.nn.tasks").DetectionModel("yolov5s.yaml", nc=classes, verbose=False)
    network.args = import_module("ultralytics.cfg").get_cfg()

    def loss(images: Any, labels: Any) -> Any:
        return network.loss({"img": images, "batch_idx": labels[:, 0], "cls": labels[:, 1:2], "bboxes": labels[:, 2:]})

    average = import_module("ultralytics.utils.torch_utils").ModelEMA(network)
    return time_training(network, average, loss, size, batch) | {"note": "f32, with its anchor-free head"}


def darknet(library: str, size: int, classes: int, train: bool) -> Result:
    Path("darknet.cfg").write_text(yolov5s_cfg(size, classes))
    calls = ctypes.CDLL(library)
    calls.parse_network_cfg.restype = ctypes.c_void_p
    network, image = ctypes.c_void_p(calls.parse_network_cfg(b"darknet.cfg")), noise(size)
    pixels = ctypes.c_void_p(image.ctypes.data)
    step = (lambda: calls.train_network_datum(network)) if train else (lambda: calls.network_predict(network, pixels))
    return time_steps(step, 1, 0) | {"note": "f32, one image, one thread"}


def yolov5_detect(weights: str, photo: str, draw: bool) -> Result:
    detect = import_yolov5("detect")
    import_torch()
    detect.run(weights=weights, source=photo, device="cpu", nosave=not draw, project="detect", exist_ok=True)
    return {}


def yolov5_train(weights: str, data: str, epochs: int, size: int, out: str) -> Result:
    trainer = import_yolov5("train")
    import_torch()
    sys.argv[1:] = ["--data", data, "--weights", weights, "--epochs", str(epochs), "--imgsz", str(size), "--noplots"]
    sys.argv += ["--batch-size", "16", "--cache", "ram", "--device", "cpu", "--project", out, "--name", "run"]
    trainer.main(trainer.parse_opt())
    return {"model": f"{out}/run/weights/best.pt"}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    go_offline()
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
