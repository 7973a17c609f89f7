"""Keeps the Python peers off the network, so that no font, update check or telemetry is fetched, sent or waited for."""

import importlib
import os
import socket
import sys
from typing import Any, NoReturn


def refuse_network(*_: object, **__: object) -> NoReturn:
    raise OSError("the peers run offline")


def go_offline() -> None:
    """Call before importing a peer."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false", HF_HUB_OFFLINE="1")
    os.environ.update(ORT_DISABLE_TELEMETRY="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # the converter reports each import
    socket.getaddrinfo = refuse_network  # Python's HTTP clients all start with it


def import_yolov5(name: str) -> Any:
    """One of the package's modules, without its downloads, and able to run on today's NumPy."""
    if name == "train":
        # Training uses none of the package's cloud services, so they need not be installed.
        mock = importlib.import_module("unittest.mock").MagicMock
        services = ("roboflow", "roboflow.core.version", "boto3", "botocore.exceptions")
        sys.modules.update({service: mock() for service in services})
    module = importlib.import_module(f"yolov5.{name}")
    for loaded in [loaded for key, loaded in sys.modules.items() if key.startswith("yolov5.")]:
        for downloader in {"attempt_download_from_hub", "check_requirements", "check_font"} & vars(loaded).keys():
            setattr(loaded, downloader, lambda *_, **__: None)
    numpy = importlib.import_module("numpy")
    vars(numpy).setdefault("trapz", vars(numpy).get("trapezoid"))  # NumPy 2.4 dropped the name
    return module
