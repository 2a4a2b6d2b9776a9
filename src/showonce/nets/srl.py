"""The self-rotation learning (SRL) network at run time, and the window that it is trained to read."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from showonce.errors import InputError, ShowOnceError
from showonce.geometry import Array
from showonce.nets.backbone import CHANNELS, STRIDE
from showonce.nets.session import Session

STAGE = 4
CELL_PX = STRIDE[STAGE]
PART_PX = 160  # images are scaled until the part is this long
WINDOW_CELLS = 15  # what is described round a candidate; odd, so that a cell lies on its centre
WINDOW_PX = (WINDOW_CELLS - 1) * CELL_PX + 1
CROP_CELLS = 11  # the paper's n x n: the part's length, and a cell for the error in its position
CROP_SIDE = 32
WEIGHTS = Path(__file__).parent / "weights" / "srl.onnx"
METADATA = {"network": "srl", "version": "1"}
INPUT = "crops"
OUTPUTS = ("representation", "direction")


def compute_principal_axis(silhouette: Array) -> tuple[float, float]:
    """Return the angle of the axis of least inertia in degrees, and the shape's elongation."""
    m = cv2.moments(silhouette.astype(np.float32))
    pixel = m["m00"] / 12  # a pixel's own inertia, which keeps a one-pixel line finite
    mean, half_gap = (m["mu20"] + m["mu02"]) / 2 + pixel, math.hypot((m["mu20"] - m["mu02"]) / 2, m["mu11"])
    return -math.degrees(math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"])) / 2, math.sqrt(
        (mean + half_gap) / (mean - half_gap)
    )


def crop_windows(windows: Array, shift_cells: Array | None = None) -> Array:
    """The middle n x n cells of each (channels, cells, cells) map, or those (x, y) off it, resized to 32 x 32."""
    shift = np.zeros((len(windows), 2)) if shift_cells is None else shift_cells
    positions = (WINDOW_CELLS - 1) / 2 + shift[..., None] + np.linspace(-0.5, 0.5, CROP_SIDE) * CROP_CELLS
    bilinear = np.maximum(1 - np.abs(positions[..., None] - np.arange(WINDOW_CELLS)), 0).astype(np.float32)
    wide = windows.reshape(len(windows), -1, WINDOW_CELLS) @ bilinear[:, 0].swapaxes(1, 2)
    crops: Array = bilinear[:, 1:] @ wide.reshape(*windows.shape[:3], CROP_SIDE)
    return crops


def rotation_deg(template: Array, representations: Array, directions: Array) -> Array:
    """Eq. 8, signed by the direction classifier: from -90 to 90, measured from the level template."""
    lengths = np.linalg.norm(representations, axis=1) * np.linalg.norm(template)
    size = np.degrees(np.arccos(np.clip(representations @ template / np.maximum(lengths, 1e-12), 0, 1)))
    signed: Array = np.where(directions.argmax(axis=1) == 1, size, -size)
    return signed


def _is_srl(weights: bytes) -> bool:
    try:
        model = onnx.load_model_from_string(weights)
    except DecodeError:
        return False
    input_shapes = {v.name: [side.dim_value for side in v.type.tensor_type.shape.dim[1:]] for v in model.graph.input}
    return (
        METADATA.items() <= {entry.key: entry.value for entry in model.metadata_props}.items()
        and input_shapes == {INPUT: [CHANNELS[STAGE], CROP_SIDE, CROP_SIDE]}
        and tuple(value.name for value in model.graph.output) == OUTPUTS
    )


class Srl:
    """One branch of the Siamese pair; the other has the same weights. Get one from `load_srl`."""

    def __init__(self, weights: bytes | None, threads: int | None, device: str | None) -> None:
        if weights is not None and not _is_srl(weights):
            raise InputError("the weights are not an SRL network of this release; make them with `showonce train srl`")
        self._session = Session(WEIGHTS if weights is None else weights, threads=threads, device=device)

    def __call__(self, windows: Array) -> tuple[Array, Array]:
        """The rotation representation and the (clockwise, counter-clockwise) logits of each window's feature map."""
        representations, directions = self._session.run({INPUT: crop_windows(windows)})
        if not np.isfinite(representations).all():
            raise ShowOnceError("the SRL weights give NaN or infinity; train them again")
        return representations, directions


@lru_cache(maxsize=8)
def load_srl(weights: bytes | None = None, threads: int | None = None, device: str | None = None) -> Srl:
    """A shared network from an ONNX file's bytes; None is the one that ships."""
    return Srl(weights, threads, device)
