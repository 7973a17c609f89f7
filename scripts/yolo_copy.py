"""Copies a data set into the layout that the yolov5 package reads, since its trainer writes beside and into images."""

import json
import shutil
from pathlib import Path
from typing import Any


def write_yolo_copy(images: list[Any], target: Path) -> Path:
    """Takes the images of `espalier check --json`, and returns the copy's data.yaml."""
    names = sorted({box["class"] for image in images for box in image["boxes"]})
    for index, image in enumerate(images):
        source, split, lines = Path(image["file"]), image["split"], []
        for box in image["boxes"]:
            left, right = (x / image["width"] for x in box["xyxy"][0::2])
            top, bottom = (y / image["height"] for y in box["xyxy"][1::2])
            fields = [names.index(box["class"]), (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
            lines.append(" ".join(f"{field:.6g}" for field in fields))
        for kind in ("images", "labels"):
            (target / kind / split).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target / "images" / split / f"{index}{source.suffix}")
        (target / "labels" / split / f"{index}.txt").write_text("\n".join(lines))
    description = {"path": str(target), "train": "images/train", "val": "images/val", "nc": len(names), "names": names}
    (target / "data.yaml").write_text(json.dumps(description))
    return target / "data.yaml"
