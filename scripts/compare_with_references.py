#!/usr/bin/env python3
"""Compare Espalier, in float32, with the yolov5 package, PyTorch's autograd and pycocotools.

Prints a table, and exits with status 1 if any row is outside its limit. docs/verification.md explains the rows.
"""

import argparse
import contextlib
import io
import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from harness import ROOT, print_heading, print_row
from offline import go_offline


def compare(arguments: argparse.Namespace, scratch: Path) -> bool:
    # Only now, because the peers read their settings as they are imported.
    from compare_networks import check_blocks, check_heads
    from compare_results import check_gradcam, check_map
    from compare_setting import Setting
    from compare_training import check_training
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(arguments.annotations)
    setting = Setting(arguments.weights, arguments.annotations, ROOT / arguments.build, scratch, coco)
    checks = {
        "heads": check_heads(setting),
        "training": check_training(setting),
        "blocks": check_blocks(setting),
        "map": check_map(setting, arguments.expected_map),
        "gradcam": check_gradcam(setting),
    }
    print_heading("Compared", "Measure", "Measured", "Limit", "Agrees")
    agreed = True
    for name in [arguments.only] if arguments.only else checks:
        for row in checks[name]:
            print_row(*row.cells())
            agreed &= bool(row.agrees())
    return agreed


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
    go_offline()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare(arguments, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
