"""The networks that segment, locate, align and classify rigid parts. `weights/verifier.md` is their model card.

Images are float32 grey levels from 0 to 1. Each graph runs on one CPU thread; callers spread batches over threads.
"""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from showonce.geometry import Array

if TYPE_CHECKING:
    from showonce.nets.session import Session

DIRECTORY_SETTING = "SHOWONCE_VERIFIER"
ComparatorName = Literal["aligner", "classifier"]
_SHIPPED_DIRECTORY = Path(__file__).parent / "weights" / "verifier"


class Comparison(NamedTuple):
    """One row for each crop. Crop coordinates run from -1 to 1."""

    same_logit: Array  # the crop shows the taught part, on the taught side and in the crop's orientation
    correction: Array  # (n, 2, 3): the taught crop's point p lies at p + correction @ (p, 1)
    correction_error: Array  # (n, 2, 3): the expected absolute error of each element
    difference_logits: Array  # (n, side, side): where a variant differs


@cache
def _load_session(name: str) -> Session:
    from showonce.nets.session import Session  # importing ONNX Runtime takes 0.1 s

    directory = Path(os.environ.get(DIRECTORY_SETTING) or _SHIPPED_DIRECTORY)
    return Session(directory / f"{name}.onnx", threads=1, device="cpu")


def _run_on_masked_images(name: str, images: Array, masks: Array) -> list[Array]:
    return _load_session(name).run({"image": images[:, None], "mask": masks[:, None]})


def segment_part(image: Array, region_mask: Array) -> Array:
    """Return the logit that each pixel belongs to the part round which the region was drawn."""
    logits: Array = _run_on_masked_images("segmenter", image[None], region_mask[None])[0][0, 0]
    return logits


def encode_locator_kernels(images: Array, masks: Array) -> tuple[Array, Array]:
    """Return a (row, column, channel) kernel and a bias for each image of the part."""
    kernels, biases = _run_on_masked_images("locator_template", images, masks)
    return kernels, biases


def encode_locator_features(image: Array) -> Array:
    """Return (row, column, channel) features. The centre of cell i is at pixel 4 * i + 1.5."""
    features: Array = _load_session("locator").run({"image": image[None, None]})[0][0]
    return features


def encode_template(name: ComparatorName, image: Array, mask: Array) -> dict[str, Array]:
    outputs = _run_on_masked_images(f"{name}_template", image[None], mask[None])
    return dict(zip(("taught", "slopes", "bias"), outputs, strict=True))


def run_comparator(name: ComparatorName, crops: Array, template: dict[str, Array]) -> Comparison:
    values, maps = _load_session(name).run({"image": crops[:, None], **template})
    correction, error = 0.1 * values[:, 1:7], np.exp(values[:, 7:] - 4)
    return Comparison(values[:, 0], correction.reshape(-1, 2, 3), error.reshape(-1, 2, 3), maps[:, 0])
