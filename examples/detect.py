#!/usr/bin/env python3
"""Prints what a model finds in a binary PPM picture, through ctypes alone.

    python3 detect.py MODEL photo.ppm

Where libespalier is not installed, name its folder in LD_LIBRARY_PATH.
"""

import ctypes
import re
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_void_p
from pathlib import Path

RGB, BGR = 1, 2


class Image(ctypes.Structure):
    _fields_ = (("pixels", c_void_p), ("width", c_int), ("height", c_int), ("stride", c_size_t), ("order", c_int))


class Detection(ctypes.Structure):
    _fields_ = (
        ("left", c_float),
        ("top", c_float),
        ("right", c_float),
        ("bottom", c_float),
        ("score", c_float),
        ("class_index", c_int),
    )


class Detections(ctypes.Structure):
    _fields_ = (("items", POINTER(Detection)), ("count", c_int), ("width", c_int), ("height", c_int))


library = ctypes.CDLL("libespalier.so.0")
library.espalier_error.restype = c_char_p
library.espalier_class_name.restype = c_char_p


def check(status: int) -> None:
    if status != 0:
        sys.exit(library.espalier_error().decode(errors="replace"))


def read_ppm(path: str) -> tuple[bytes, int, int]:
    content = Path(path).read_bytes()
    gap = rb"(?:\s|#.*\n)+"
    header = re.match(rb"P6" + gap + rb"(\d+)" + gap + rb"(\d+)" + gap + rb"255\s", content)
    if not header or len(content) - header.end() < int(header[1]) * int(header[2]) * 3:
        sys.exit(f"{path}: cannot be read as a binary PPM with 8 bits a channel")
    return content[header.end() :], int(header[1]), int(header[2])


def main(model: str, picture: str) -> None:
    pixels, width, height = read_ppm(picture)
    # For an OpenCV frame: Image(frame.ctypes.data, frame.shape[1], frame.shape[0], frame.strides[0], BGR)
    image = Image(ctypes.cast(c_char_p(pixels), c_void_p), width, height, 0, RGB)

    detector, found = c_void_p(), POINTER(Detections)()
    check(library.espalier_open(bytes(Path(model)), None, byref(detector)))
    check(library.espalier_detect(detector, byref(image), byref(found)))
    for item in found.contents.items[: found.contents.count]:
        name = library.espalier_class_name(detector, item.class_index).decode()
        print(f"{name} {item.score:.3f} {item.left:.1f} {item.top:.1f} {item.right:.1f} {item.bottom:.1f}")
    library.espalier_close(detector)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(f"usage: {sys.argv[0]} MODEL PICTURE.ppm")
    main(sys.argv[1], sys.argv[2])
