"""Lens data as OpenCV's FileStorage and ROS's camera_calibration write it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import yaml

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.storage import FilePath, read_limited_bytes, write_atomically

YAML_SUFFIXES = (".yaml", ".yml")
_ROS_MODELS = {5: "plumb_bob", 8: "rational_polynomial"}


def read_yaml(path: FilePath) -> tuple[tuple[Any, Any], Array, Array]:
    """Return the image size, camera matrix and distortion. OpenCV and ROS use the same keys."""
    # OpenCV's first line is not valid YAML. BaseLoader ignores its matrix tags and builds nothing but text.
    text = read_limited_bytes(path).replace(b"%YAML:", b"#", 1)
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {error}") from error
    required_keys = ("image_width", "image_height", "camera_matrix", "distortion_coefficients")
    if missing := [key for key in required_keys if not isinstance(content, dict) or key not in content]:
        raise InputError(f"not an OpenCV or ROS camera file: it lacks {', '.join(missing)}")
    is_fisheye = content.get("fisheye_model", "0") != "0"
    if is_fisheye or content.get("distortion_model", "plumb_bob") not in _ROS_MODELS.values():
        raise InputError("only the plumb_bob and rational_polynomial distortion models are supported, not fisheye")
    matrix, distortion = (np.array([float(value) for value in content[key]["data"]]) for key in required_keys[2:])
    return (content["image_width"], content["image_height"]), matrix.reshape(3, 3), distortion


def write_yaml(path: FilePath, size: tuple[int, int], matrix: Array, distortion: Sequence[float], *, ros: bool) -> None:
    write_atomically(
        path, (_format_ros_yaml if ros else _format_opencv_yaml)(size, matrix, np.array([distortion])).encode()
    )


def _format_opencv_yaml(size: tuple[int, int], matrix: Array, distortion: Array) -> str:
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", size[0])
    storage.write("image_height", size[1])
    storage.write("camera_matrix", matrix)
    storage.write("distortion_coefficients", distortion)
    return storage.releaseAndGetString()


def _format_ros_yaml(size: tuple[int, int], matrix: Array, distortion: Array) -> str:
    if distortion.size not in _ROS_MODELS:
        raise InputError("ROS has no model with thin-prism or tilt terms; export this lens for OpenCV")

    def encode_matrix(array: Array) -> dict[str, Any]:
        return {"rows": array.shape[0], "cols": array.shape[1], "data": array.ravel().tolist()}

    content = {
        "image_width": size[0],
        "image_height": size[1],
        "camera_name": "camera",
        "camera_matrix": encode_matrix(matrix),
        "distortion_model": _ROS_MODELS[distortion.size],
        "distortion_coefficients": encode_matrix(distortion),
        "rectification_matrix": encode_matrix(np.eye(3)),
        "projection_matrix": encode_matrix(matrix @ np.eye(3, 4)),
    }
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=1000)
