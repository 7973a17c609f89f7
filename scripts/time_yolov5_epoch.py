#!/usr/bin/env python3
"""Time epochs of the yolov5 package's own trainer (YOLOv5s, images cached, validation left out), and print JSON."""

import argparse
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock

# Training uses none of the package's cloud services, so they need not be installed, and nothing is downloaded.
SERVICES = "roboflow roboflow.core.version boto3 botocore.exceptions"
DOWNLOADERS = {"train": ["attempt_download_from_hub", "check_requirements"], "utils.general": ["check_font"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data.yaml")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=3, help="the first is not counted")
    args = parser.parse_args()

    os.environ.update(YOLO_OFFLINE="true", HF_HUB_OFFLINE="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    sys.modules.update({name: MagicMock() for name in SERVICES.split()})
    for module, names in DOWNLOADERS.items():
        for name in names:
            setattr(importlib.import_module(f"yolov5.{module}"), name, MagicMock(return_value=None))
    numpy = importlib.import_module("numpy")
    vars(numpy).setdefault("trapz", vars(numpy).get("trapezoid"))  # the package uses the name that NumPy 2.4 dropped
    trainer = importlib.import_module("yolov5.train")

    starts: list[float] = []
    seconds: list[float] = []

    def end_epoch(epoch: int) -> None:
        seconds.append(time.perf_counter() - starts[epoch])
        if len(seconds) == args.epochs:
            print(json.dumps({"epoch_seconds": statistics.median(seconds[1:])}))
            sys.exit(0)

    callbacks = trainer.Callbacks()
    callbacks.register_action("on_train_epoch_start", callback=lambda: starts.append(time.perf_counter()))
    callbacks.register_action("on_train_epoch_end", callback=end_epoch)
    with tempfile.TemporaryDirectory() as folder:
        sys.argv[1:] = ["--data", str(args.data), "--cfg", "yolov5s.yaml", "--weights", "", "--project", folder]
        sys.argv += ["--imgsz", str(args.size), "--batch-size", str(args.batch), "--epochs", str(args.epochs)]
        sys.argv += ["--cache", "ram", "--nosave", "--noplots", "--noautoanchor"]
        trainer.main(trainer.parse_opt(), callbacks)


if __name__ == "__main__":
    main()
