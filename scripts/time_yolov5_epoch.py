#!/usr/bin/env python3
"""Time epochs of the yolov5 package's own trainer (YOLOv5s, images cached, validation left out), and print JSON."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from offline import go_offline, import_yolov5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data.yaml")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=3, help="the first is not counted")
    args = parser.parse_args()

    go_offline()
    trainer = import_yolov5("train")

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
